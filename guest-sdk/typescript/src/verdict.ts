// What a policy decides.

/** Allows or denies a request. Start from {@link allow} or {@link deny}. */
export class Verdict {
  constructor(
    readonly allowed: boolean,
    /** Why the request is denied. */
    readonly message?: string,
    /** The HTTP status of a denial. Absent, or outside 400-599, it is 403. */
    readonly code?: number,
    /** Shown to the client, whether allowed or denied. */
    readonly warnings: readonly string[] = [],
    /** Keys and values for the API server's audit log. */
    readonly auditAnnotations: readonly (readonly [string, string])[] = [],
  ) {}

  /** A denial that lists every violation, or an allow if there is none. */
  static fromViolations(violations: readonly string[]): Verdict {
    return violations.length === 0 ? ALLOWED : deny(violations.join("; "));
  }

  withCode(code: number): Verdict {
    return new Verdict(this.allowed, this.message, code, this.warnings, this.auditAnnotations);
  }

  withWarning(warning: string): Verdict {
    const warnings = [...this.warnings, warning];
    return new Verdict(this.allowed, this.message, this.code, warnings, this.auditAnnotations);
  }

  withAuditAnnotation(key: string, value: string): Verdict {
    const annotations = [...this.auditAnnotations, [key, value] as const];
    return new Verdict(this.allowed, this.message, this.code, this.warnings, annotations);
  }
}

export const ALLOWED: Verdict = Object.freeze(new Verdict(true));

/** Lets the request through. */
export function allow(): Verdict {
  return ALLOWED;
}

/** Refuses the request. */
export function deny(message: string): Verdict {
  return new Verdict(false, message);
}
