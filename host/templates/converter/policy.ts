import { type KubernetesObject, policy } from "tollgate-sdk";

/** `spec.size` in v1alpha1 is `spec.replicas` in v1. */
export interface Widget extends KubernetesObject {
  spec?: { size?: number; replicas?: number };
}

export default policy({
  convert(widget: Widget, apiVersion) {
    // Not ours: the next converter on the path is asked.
    if (widget.kind !== "Widget") return undefined;

    const { size, replicas, ...rest } = widget.spec ?? {};
    switch (apiVersion) {
      case "example.com/v1":
        return { ...widget, apiVersion, spec: widget.spec && { ...rest, replicas: size } };
      case "example.com/v1alpha1":
        return { ...widget, apiVersion, spec: widget.spec && { ...rest, size: replicas } };
      default:
        return undefined;
    }
  },
});
