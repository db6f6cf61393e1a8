// What is known of the cluster itself. It needs no grant.

import * as host from "./host";

/** The N of the cluster's Kubernetes 1.N. Undefined offline without a snapshot, and natively. */
export function minorVersion(): number | undefined {
  return host.minorVersion();
}
