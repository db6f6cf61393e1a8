import {
  allow,
  authorizer,
  type ConfigMap,
  deny,
  http,
  type KubernetesObject,
  lookup,
  policy,
  type Request,
  registry,
  schema,
  Verdict,
} from "tollgate-sdk";

interface Widget extends KubernetesObject {
  spec?: {
    size?: number | bigint;
    action?: string;
    configMap?: string;
    color?: string;
    image?: string;
  };
}

export default policy({
  reads: [
    "/metadata/labels",
    "/spec/size",
    "/spec/action",
    "/spec/configMap",
    "/spec/color",
    "/spec/image",
  ],
  settings: schema.object({ limit: schema.bigint() }),

  validate(request: Request<Widget>, { limit }) {
    const { object: widget, oldObject: old } = request;
    if (widget === undefined) {
      if (old?.metadata?.labels?.protected !== "true") return allow();
      const { userInfo, operation, name } = request.envelope;
      return deny(`${userInfo.username} may not ${operation} ${name}`);
    }
    const { size = 0, configMap, color, image } = widget.spec ?? {};
    const oldSize = old?.spec?.size ?? 0;
    if (size > limit) return deny(`size ${size} is over ${limit}`);
    if (old && size < oldSize) return deny(`size may not shrink from ${oldSize} to ${size}`);
    if (configMap) return judgeConfigMap(request.namespace, configMap);
    if (color) return judgeColor(color);
    if (image) return judgeImage(image);
    return act(request);
  },
});

function judgeConfigMap(namespace: string, name: string): Verdict {
  const found = lookup.get<ConfigMap>("v1", "ConfigMap", namespace, name);
  if (found) return allow().withWarning(found.data?.note ?? "");
  const names = lookup.list("v1", "ConfigMap", namespace).map((other) => other.metadata?.name);
  return deny(`no ConfigMap ${name} among [${names.join(", ")}]`);
}

function judgeColor(color: string): Verdict {
  const others = lookup.find<Widget>("example.com/v1", "Widget", "/spec/color", color);
  return Verdict.fromViolations(
    others.map(({ metadata, spec }) => `${metadata?.name} of size ${spec?.size ?? 0} is ${color}`),
  );
}

function judgeImage(image: string): Verdict {
  const [digest] = registry.digests([image]);
  return digest ? allow().withWarning(digest) : deny(`no image ${image}`);
}

function act(request: Request<Widget>): Verdict {
  switch (request.object?.spec?.action) {
    case "authorize":
      return authorize(request);
    case "call":
      return call(request);
    case "annotate":
      return deny("annotated")
        .withCode(422)
        .withWarning("one")
        .withWarning("two")
        .withAuditAnnotation("key", "value");
    case "fail":
      throw new Error("the widget asked for an error");
    case "panic":
      console.warn("about to panic");
      return explode();
    case "spin":
      return spin();
    case "draw":
      return draw();
    default:
      return allow();
  }
}

function authorize({ envelope: { userInfo, namespace } }: Request<Widget>): Verdict {
  const access = authorizer.can(userInfo, {
    verb: "approve",
    group: "example.com",
    resource: "widgets",
    namespace,
  });
  return access.allowed ? allow() : deny(`${userInfo.username} may not approve`);
}

function call({ envelope: { name } }: Request<Widget>): Verdict {
  try {
    const { status, headers, body } = http.send({
      method: "POST",
      url: `https://stock.example.com/${name}`,
      headers: { Accept: "text/plain" },
      body: '{"count":1}',
      timeoutMs: 1000,
    });
    return deny(`${status} ${headers[0]?.join("=")} ${body}`);
  } catch (error) {
    if (error instanceof http.NoResponse) return deny(`no stock: ${error.message}`);
    throw error;
  }
}

function explode(): never {
  throw new TypeError("the widget asked for a panic");
}

function spin(): never {
  let _turns = 0;
  for (;;) _turns++;
}

/** Warns with the time in milliseconds, and then with values that no two requests should share. */
function draw(): Verdict {
  return allow()
    .withWarning(String(Date.now()))
    .withWarning(String(Math.random()))
    .withWarning(crypto.randomUUID());
}
