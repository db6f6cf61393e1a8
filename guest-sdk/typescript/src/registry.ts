// Reads images, and has the host verify their signatures.
//
// The Policy needs `capabilities: {registries: [HOST]}`. Undefined always means that the registry
// has no such image: a registry that fails ends the evaluation as a fault. A native test has no
// registry, so cover it with a PolicyTest.

import { registryConfig, registryDigests, registryManifest, registryVerify } from "./host";

export interface Manifest<Config = undefined> {
  digest: string;
  /** The manifest or index, as the registry holds it. */
  manifest: Record<string, unknown>;
  config: Config;
}

/** The most used fields of an OCI image's configuration. */
export interface ImageConfig {
  created?: string;
  architecture?: string;
  os?: string;
  config?: { User?: string; Env?: string[]; Labels?: Record<string, string> };
}

/** One image to verify. */
export interface Check {
  /** With a tag and a digest, only the digest counts. */
  image: string;
  trust: Trust;
  /** Where the signatures are kept, if not beside the image. */
  signatureRepository?: string;
  /**
   * Refuses an answer that was cached more than a few seconds ago. Ask again with this before a
   * denial, since the image may have been signed meanwhile.
   */
  fresh?: boolean;
}

/** What signatures are checked against. */
export interface Trust {
  /** Up to 64 public keys, in PEM. */
  keys?: string[];
  /** Whether the policy accepts certificates. It is then a fault to have no trusted root. */
  keyless?: boolean;
  /** Whether a key's signature counts only if a transparency log of the trusted root has it. */
  logged?: boolean;
  /** The text of a trusted_root.json, in place of the server's `--trusted-root`. */
  trustedRoot?: string;
  /** The attestations to fetch. */
  predicateTypes?: string[];
}

/** What the host verified about an image. */
export interface Evidence {
  /** The digest that all of this is about. Pin the image to it, since a tag can move. */
  digest: string;
  /** When the registry was read, in RFC 3339. */
  checkedAt: string;
  /** Those that verify. Anyone can get a certificate, so check each one's signer. */
  signatures: Statement[];
  /** The same for attestations of the wanted types. */
  attestations: Statement[];
  /** Why each of the others does not count. */
  refused: string[];
  /**
   * Set if one of those is from a log or an authority that the trusted root does not know. It may
   * be a good one, so throw this text rather than call the image unsigned.
   */
  unverifiable?: string;
}

/** A signature or an attestation. It has a key, an identity or both. */
export interface Statement {
  /** The index of the first of the trusted keys that verifies it. */
  key?: number | undefined;
  /** Whom its certificate names, if the trusted root vouches for that. */
  identity?: Identity | undefined;
  /** What was signed with it, as by `cosign sign -a`. */
  annotations?: Record<string, string>;
  predicateType?: string;
  /** An attestation's predicate, in JSON. */
  predicate?: string;
}

/** The holder of a certificate. */
export interface Identity {
  /** The OIDC issuer. */
  issuer: string;
  /** An e-mail address or a URI. */
  subject: string;
  /** What the certificate says of the build, such as `sourceRepositoryURI`. */
  extensions?: Record<string, string>;
}

/** The digest that each image's name stands for. They are asked for side by side. */
export function digests(images: readonly string[]): (string | undefined)[] {
  return registryDigests(images);
}

/** The manifest, or the index of a multi-platform image. */
export function manifest(image: string): Manifest | undefined {
  return registryManifest(image) as Manifest | undefined;
}

/**
 * The manifest with its configuration. Of an index, they are those of the image for `platform`,
 * such as `linux/amd64`.
 */
export function config(image: string, platform: string): Manifest<ImageConfig> | undefined {
  return registryConfig(image, platform) as Manifest<ImageConfig> | undefined;
}

/** What verifies for each check, of which there may be 256. They run side by side. */
export function verify(checks: readonly Check[]): (Evidence | undefined)[] {
  const answers = registryVerify(checks) as (Evidence | undefined)[];
  // A null here would pass a policy's test for `key !== undefined`.
  for (const { signatures, attestations } of answers.filter((answer) => answer !== undefined)) {
    for (const statement of [...signatures, ...attestations]) {
      statement.key ??= undefined;
      statement.identity ??= undefined;
    }
  }
  return answers;
}
