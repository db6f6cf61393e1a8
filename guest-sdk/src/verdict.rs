//! What a policy decides.

/// Allows or denies a request. Start from [`allow`] or [`deny!`](crate::deny!).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub struct Verdict {
    /// Whether the request may go ahead.
    pub allowed: bool,
    /// Why it may not.
    pub message: Option<String>,
    /// The HTTP status of a denial. Absent, or outside 400-599, it is 403.
    pub code: Option<u16>,
    /// Shown to the client, whether allowed or denied.
    pub warnings: Vec<String>,
    /// Keys and values for the API server's audit log.
    pub audit_annotations: Vec<(String, String)>,
}

/// Lets the request through.
pub fn allow() -> Verdict {
    Verdict {
        allowed: true,
        message: None,
        code: None,
        warnings: vec![],
        audit_annotations: vec![],
    }
}

/// Refuses the request.
pub fn deny(message: impl Into<String>) -> Verdict {
    Verdict { allowed: false, message: Some(message.into()), ..allow() }
}

/// Refuses the request, with a message formatted as by `format!`.
#[macro_export]
macro_rules! deny {
    ($($message:tt)+) => {
        $crate::deny(::std::format!($($message)+))
    };
}

impl Verdict {
    /// A denial that lists every violation, or an allow if there is none.
    pub fn from_violations(violations: impl IntoIterator<Item = String>) -> Self {
        let violations: Vec<_> = violations.into_iter().collect();
        if violations.is_empty() { allow() } else { deny(violations.join("; ")) }
    }

    /// Sets the HTTP status of a denial.
    pub fn with_code(self, code: u16) -> Self {
        Self { code: Some(code), ..self }
    }

    /// Adds a warning for the client.
    pub fn with_warning(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Adds an entry to the API server's audit log.
    pub fn with_audit_annotation(
        mut self,
        key: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.audit_annotations.push((key.into(), value.into()));
        self
    }
}
