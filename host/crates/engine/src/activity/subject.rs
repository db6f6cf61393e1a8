//! A `Subject` is what all the incidents of one request have in common.

use tollgate_api::review::{Request, clip};

use super::{Target, Workload, workload};
use crate::policy::Policy;

const MAX_NAME_BYTES: usize = 400;

pub struct Subject {
    pub workload: Workload,
    pub target: Target,
    pub request: String,
    pub user: String,
    pub is_an_event: bool,
}

impl Subject {
    pub fn of(request: &Request, policy: &Policy) -> Self {
        let attributes = &request.attributes;
        let (workload, target) = workload::of(request, policy);
        let mut described =
            format!("{} {} {}", attributes.operation, attributes.kind.kind, request.name());
        if !attributes.sub_resource.is_empty() {
            described += &format!("/{}", attributes.sub_resource);
        }
        Self {
            workload,
            target,
            request: clip(&described, MAX_NAME_BYTES),
            user: clip(&attributes.user_info.username, MAX_NAME_BYTES),
            is_an_event: attributes.resource.resource == "events"
                && matches!(attributes.resource.group.as_str(), "" | "events.k8s.io"),
        }
    }
}
