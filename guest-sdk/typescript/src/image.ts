// Image references, read as a container runtime reads them.

const DOCKER_HUB = "docker.io";
const DOCKER_HUB_NAMES = [
  DOCKER_HUB,
  "registry-1.docker.io",
  "index.docker.io",
  "registry.hub.docker.com",
];
const MAX_PATH = 255;
/** The longest name in DNS, and a port. */
const MAX_REGISTRY = 260;

const PATH_COMPONENT = /^[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*$/;
const HOST_AND_PORT = /^(?:[a-z0-9]+(?:(?:\.|-+)[a-z0-9]+)*|\[[0-9a-f:]+\])(?::[0-9]+)?$/i;
const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^(?:sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128})$/;
const IMAGE_ID = /^[0-9a-f]{64}$/;

/** An image reference with its name in full: `nginx` is `docker.io/library/nginx`. */
export class Image {
  private constructor(
    /** `host[:port]`. It is `docker.io` for each of Docker Hub's names. */
    readonly registry: string,
    /** The path within the registry. */
    readonly repository: string,
    readonly tag: string | undefined,
    /** Such as `sha256:…`. */
    readonly digest: string | undefined,
  ) {}

  /** Throws if the text is no image reference. */
  static parse(text: string): Image {
    const refuse = (problem: string) =>
      new Error(`${JSON.stringify(text)} is not an image reference: ${problem}`);
    const [name, digest] = split(text, "@");
    const [first, afterFirst] = split(name, "/");
    const hasRegistry = afterFirst !== undefined && namesARegistry(first);
    const [path, tag] = split(hasRegistry ? afterFirst : name, ":");
    if (IMAGE_ID.test(text)) throw refuse("it is an image ID");
    if (hasRegistry && !isRegistry(first)) throw refuse("its registry must be host[:port]");

    const registry = hasRegistry && canonicalHost(first) !== DOCKER_HUB ? first : DOCKER_HUB;
    const repository = registry === DOCKER_HUB && !path.includes("/") ? `library/${path}` : path;
    if (!isPath(repository)) {
      throw refuse("its repository must be at most 255 lower-case letters, digits and separators");
    }
    if (tag !== undefined && !TAG.test(tag)) {
      throw refuse("its tag must be at most 128 letters, digits, `_`, `.` and `-`");
    }
    if (digest !== undefined && !DIGEST.test(digest)) {
      throw refuse("its digest must be sha256, sha384 or sha512 in lower-case hexadecimal");
    }
    return new Image(registry, repository, tag, digest);
  }

  /** The registry and repository, without tag or digest. */
  get name(): string {
    return `${this.registry}/${this.repository}`;
  }

  /** Whether the tag is `latest`, or defaults to it. A digest with no tag does not. */
  isLatest(): boolean {
    return this.tag === undefined ? this.digest === undefined : this.tag === "latest";
  }

  /** Whether the image is at or below `prefix`, which matches whole components. */
  isUnder({ registry, path }: ImagePrefix): boolean {
    if (canonicalHost(this.registry) !== canonicalHost(registry)) return false;
    return path === "" || `${this.repository}/`.startsWith(`${path}/`);
  }

  toString(): string {
    return this.name + (this.tag ? `:${this.tag}` : "") + (this.digest ? `@${this.digest}` : "");
  }

  toJSON(): string {
    return this.toString();
  }
}

/** `host[:port][/path]`. */
export class ImagePrefix {
  private constructor(
    readonly registry: string,
    readonly path: string,
  ) {}

  /** Throws if the text is no prefix. */
  static parse(text: string): ImagePrefix {
    const [registry, path] = split(text.endsWith("/") ? text.slice(0, -1) : text, "/");
    const hasValidPath = path === undefined || isPath(path);
    if (!(namesARegistry(registry) && isRegistry(registry) && hasValidPath)) {
      throw new Error(
        `${JSON.stringify(text)} is not host[:port][/path], such as docker.io/library`,
      );
    }
    const isDockerHub = canonicalHost(registry) === DOCKER_HUB;
    return new ImagePrefix(isDockerHub ? DOCKER_HUB : registry, path ?? "");
  }

  toString(): string {
    return this.path === "" ? this.registry : `${this.registry}/${this.path}`;
  }
}

function split(text: string, separator: string): [string, string | undefined] {
  const at = text.indexOf(separator);
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + 1)];
}

/** Whether a reference's first component is a registry, and not an account on Docker Hub. */
function namesARegistry(component: string): boolean {
  return component === "localhost" || /[.:A-Z]/.test(component);
}

/** Runtimes take an underscore in a host wherever the whole name is also a valid path. */
function isRegistry(text: string): boolean {
  return text.length <= MAX_REGISTRY && (HOST_AND_PORT.test(text) || PATH_COMPONENT.test(text));
}

function isPath(text: string): boolean {
  return text.length <= MAX_PATH && text.split("/").every((part) => PATH_COMPONENT.test(part));
}

/** In lower case, without the port 443, and with one name for Docker Hub. */
function canonicalHost(registry: string): string {
  const lower = registry.toLowerCase();
  const host = lower.includes(":") ? lower.replace(/:0*(\d*)$/, withoutHttpsPort) : lower;
  return DOCKER_HUB_NAMES.includes(host) ? DOCKER_HUB : host;
}

function withoutHttpsPort(_match: string, port: string): string {
  return port === "443" ? "" : `:${port}`;
}
