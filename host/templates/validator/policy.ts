import { allow, deny, type Pod, policy, type Request, schema } from "tollgate-sdk";

export default policy({
  rules: [{ groups: [""], versions: ["v1"], resources: ["pods"], operations: ["CREATE"] }],
  // Only these fields are sent to the policy, which makes it quicker. Any other reads as absent.
  reads: ["/metadata/labels"],
  settings: schema.object({ label: schema.string().default("owner") }),

  validate(request: Request<Pod>, settings) {
    const pod = request.object;
    if (pod && !Object.hasOwn(pod.metadata?.labels ?? {}, settings.label)) {
      return deny(`the label "${settings.label}" is missing`);
    }
    return allow();
  },
});
