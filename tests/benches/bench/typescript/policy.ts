// The rule of std:no-privileged.

import { policy } from "tollgate-sdk";

export default policy({
  workloads: true,
  readsContainers: ["/name", "/securityContext/privileged"],
  validate(request) {
    const violations = [];
    for (const { container, location } of request.containers()) {
      if (container.securityContext?.privileged) {
        const field = location.field("securityContext.privileged");
        violations.push(
          `container "${container.name}" is privileged: ${field} must be false or unset`,
        );
      }
    }
    return request.judgePod(violations);
  },
});
