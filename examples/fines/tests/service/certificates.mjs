// Certificates and revocation lists, made by openssl.
import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { folder } from "./rig.mjs";

const openssl = (cwd, ...flags) => execFileSync("openssl", flags, { cwd, stdio: "pipe" });

/** Makes a certificate for `name`. With no `issuer` it is self-signed and marked as an authority, as openssl has it. */
export function certificate(name, { issuer, names, days = 30 } = {}) {
  const home = folder();
  const [file, key] = [path.join(home, "certificate.pem"), path.join(home, "key.pem")];
  const flags = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", `/CN=${name}`, "-days", `${days}`];
  if (issuer) flags.push("-CA", issuer.file, "-CAkey", issuer.key, "-addext", "basicConstraints=CA:FALSE");
  if (names) flags.push("-addext", `subjectAltName=${names}`);
  openssl(home, ...flags, "-out", file, "-keyout", key);
  const { serialNumber, validTo } = new X509Certificate(readFileSync(file));
  return { file, key, serial: BigInt(`0x${serialNumber}`), expires: Date.parse(validTo) / 1000 };
}

/** Overwrites the files of `old`, as a renewal does. */
export function renew(old, renewed) {
  copyFileSync(renewed.file, old.file);
  copyFileSync(renewed.key, old.key);
}

/** Signs a certificate anew with its own key, so that it expires now. */
export function expire({ file, key }) {
  writeFileSync(file, openssl(folder(), "x509", "-in", file, "-key", key, "-days", "0"));
}

/** The path of a list in which `authority` revokes the certificates `revoked`. */
export function revocations(authority, ...revoked) {
  const home = folder();
  const config = "[ca]\ndefault_ca = own\n[own]\ndatabase = index\ncrlnumber = number\ndefault_md = sha256\ndefault_crl_days = 1\n";
  for (const [name, text] of Object.entries({ config, index: "", number: "01" })) writeFileSync(path.join(home, name), text);
  const ca = (...flags) => openssl(home, "ca", "-config", "config", "-cert", authority.file, "-keyfile", authority.key, ...flags);
  for (const { file } of revoked) ca("-revoke", file);
  ca("-gencrl", "-out", "list.pem");
  return path.join(home, "list.pem");
}
