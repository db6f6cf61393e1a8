import { allow, type MutableRequest, type Pod, policy, schema } from "tollgate-sdk";

export default policy({
  rules: [{ groups: [""], versions: ["v1"], resources: ["pods"], operations: ["CREATE"] }],
  // Only these fields are sent to the policy, which makes it quicker. It may edit no other.
  reads: ["/metadata/labels"],
  settings: schema.object({ owner: schema.string().default("platform") }),

  // Edit the object, and the SDK works out the patch. A second pass must change nothing.
  mutate(request: MutableRequest<Pod>, settings) {
    request.edit((pod) => {
      pod.metadata ??= {};
      pod.metadata.labels ??= {};
      pod.metadata.labels.owner ??= settings.owner;
    });
    return allow();
  },
});
