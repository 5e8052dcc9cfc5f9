// The Tenants view: the databases, and which tenant lives in which.

/** @type {Record<string, string | undefined>} */
const TENANT_TONES = { active: "good", moving: "warn", deleting: "warn", unreachable: "bad" };

/** @param {Visit} visit @returns {Child[]} */
function tenantsView({ params, signal }) {
  const after = params.get("after");
  const { element } = live(signal, () => read("tenants", { after }), ({ databases, tenants, has_more }) => {
    const names = databases.map(({ name }) => name);
    /** @param {string} database @param {string} view @param {Child} text */
    const link = (database, view, text) => h("a", { href: inDatabase(database, names, view) }, text);
    const ofDatabases = table("Databases", databases, [
      ["Database", ({ name }) => link(name, href(""), h("strong", {}, name)), "lead"],
      ["State", ({ figures }) => (figures ? badge("good", "reachable") : badge("bad", "unreachable")), "lead"],
      ["End of the log", ({ figures }) => figures && grouped(figures.head), "number"],
      ["Dead letters", ({ name, figures }) => figures && link(name, href("letters"), grouped(figures.letters)), "number"],
      ["Format", ({ figures }) => figures && String(figures.format), "number"],
    ]);
    const ofTenants = table("Tenants", tenants, [
      ["Tenant", ({ name, database }) => link(database, href("log", { tenant: name }), h("strong", {}, stored(name))), "lead"],
      ["State", ({ state }) => badge(TENANT_TONES[state] ?? "", state), "lead"],
      ["Database", ({ database }) => database],
    ]);
    return [
      section("Databases", ofDatabases),
      section("Tenants", tenants.length ? ofTenants : empty("No tenants", "A tenant is created by its first command.")),
      pager(["First", after && href("tenants")], ["Next", has_more && href("tenants", { after: tenants.at(-1)?.name })]),
    ];
  });
  return [heading("Tenants", "The service's databases, and who lives in which."), element];
}
