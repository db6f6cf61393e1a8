import { allow, type KubernetesObject, type MutableRequest, policy, schema } from "tollgate-sdk";

interface Part {
  name: string;
  weight?: number | bigint;
}

interface Assembly extends KubernetesObject {
  spec?: { size?: number | bigint; deprecated?: string; parts?: Part[]; steps?: { run: string }[] };
}

export default policy({
  settings: schema.object({ limit: schema.bigint() }),

  mutate(request: MutableRequest<Assembly>, { limit }) {
    const widget = request.object;
    if (widget === undefined) return allow().withWarning("nothing to edit");
    widget.metadata ??= {};
    widget.metadata.labels = { ...widget.metadata.labels, "example.com/seen": "true" };

    const { spec = {} } = widget;
    if (spec.size !== undefined && spec.size > limit) spec.size = limit;
    delete spec.deprecated;
    spec.steps &&= spec.steps.filter((step, index, all) => step.run !== all[index - 1]?.run);
    if (spec.parts?.length) spec.parts = editParts(spec.parts);
    return allow();
  },
});

function editParts(given: Part[]): Part[] {
  const parts = given.filter(({ name }) => name !== "obsolete");
  if (!parts.some(({ name }) => name === "frame")) parts.push({ name: "frame" });
  for (const part of parts) {
    part.weight ||= 1;
    if (part.name === "old-name") part.name = "new-name";
  }
  return parts.sort((left, right) => (left.name < right.name ? -1 : 1));
}
