// Asks the cluster what a user may do.
//
// The Policy needs `capabilities: {authorizer: true}`. A check that gets no answer ends the
// evaluation as a fault. A native test has no authorizer, so cover it with a PolicyTest.

import type { ISubjectAccessReviewSpec } from "kubernetes-models/authorization.k8s.io/v1/SubjectAccessReviewSpec";
import { authorizerCheck } from "./host";
import type { UserInfo } from "./kubernetes";

/** The `status` of a SubjectAccessReview. */
export interface Access {
  allowed: boolean;
  /** The authorizer's reason, or nothing. */
  reason: string;
  /** An error that the authorizer met on its way to this answer. */
  evaluationError?: string;
}

/** Checks the `spec` of a SubjectAccessReview. */
export function check(spec: ISubjectAccessReviewSpec): Access {
  return { allowed: false, reason: "", ...(authorizerCheck(spec) as Partial<Access>) };
}

/** Whether this user, such as the request's, may do this to a resource. */
export function can(
  { username, uid, groups, extra }: UserInfo,
  resourceAttributes: NonNullable<ISubjectAccessReviewSpec["resourceAttributes"]>,
): Access {
  return check({ user: username, uid, groups, extra, resourceAttributes });
}
