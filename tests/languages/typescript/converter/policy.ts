import { type KubernetesObject, policy } from "tollgate-sdk";

interface Widget extends KubernetesObject {
  spec: { size: number | bigint };
}

export default policy({
  convert(widget: Widget, apiVersion) {
    if (widget.kind !== "Widget" || apiVersion !== "example.com/v2") return undefined;
    const { size, ...rest } = widget.spec;
    return { ...widget, apiVersion, spec: { ...rest, replicas: BigInt(size) + 1n } };
  },
});
