// The desk's page in Chromium, served from an origin of its own. SCREENSHOTS names a folder for pictures of it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";
import { browser, sees } from "../../../fines/tests/service/browser.mjs";
import { eventually, freePort } from "../../../fines/tests/service/rig.mjs";
import { desk, loans, officer } from "./desk.mjs";

const web = path.join(import.meta.dirname, "..");
const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css" };
const [ann, bob] = ["ann", "bob"].map(officer);
const listen = `127.0.0.1:${await freePort()}`;
// This also generates the types, and checks them.
execFileSync("npm", ["run", "--silent", "build"], { cwd: web, env: { ...process.env, LOANS_URL: `http://${listen}` }, stdio: "inherit" });

async function servePage(t) {
  const files = new Map(readdirSync(`${web}/dist`).map((name) => [`/${name}`, readFileSync(`${web}/dist/${name}`)]));
  const server = http.createServer(({ url }, response) => response.writeHead(200, { "content-type": TYPES[path.extname(url)] }).end(files.get(url)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function signIn(t, origin, token, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 960 }, ...options });
  const thrown = [];
  page.setDefaultTimeout(30_000);
  page.on("pageerror", (error) => thrown.push(error)).on("dialog", (dialog) => dialog.accept());
  t.after(async () => (await page.close(), assert.deepEqual(thrown, [])));
  await page.goto(`${origin}/index.html`);
  await page.getByLabel("Token").fill(token);
  await page.getByRole("button", { name: "Sign in" }).click();
  return page;
}

const button = (page, name) => page.getByRole("button", { name, exact: true });
async function shows(page, numbers) {
  const listed = async () => (await page.getByRole("table").getByRole("link").allInnerTexts()).join(" ");
  await eventually(async () => (await listed()) === numbers).catch(async () => assert.equal(await listed(), numbers));
}
const may = (page, actions) =>
  eventually(async () => (await page.getByRole("group", { name: "Actions" }).locator(":enabled").allInnerTexts()).join(", ") === actions);
const picture = (page, name) => process.env.SCREENSHOTS && page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}.png`) });

test("the_pages_schema_is_the_services_and_none_of_its_types_is_any", () => {
  assert.equal(readFileSync(`${web}/schema.graphql`, "utf8"), loans("schema"));
  for (const file of readdirSync(`${web}/src`, { recursive: true }).filter((name) => /\.tsx?$/.test(name))) {
    assert.doesNotMatch(readFileSync(`${web}/src/${file}`, "utf8").replace(/\/\*[^]*?\*\/|\/\/.*/g, ""), /\bany\b/, file);
  }
});

test("two_officers_work_a_case_and_each_screen_follows_the_other", async (t) => {
  const origin = await servePage(t);
  const service = await desk(t, ["--listen", listen, "--cors-origin", origin]);
  for (let number = 1; number <= 20; number++) await service.submit(`L${number}`, 1000 * ((number * 7) % 23), ann, `applicant${number}@example.org`);
  await sees(await signIn(t, await servePage(t), ann), "does not allow this page's origin");
  await sees(await signIn(t, origin, "no token"), "The token is not valid");

  const page = await signIn(t, origin, ann);
  await sees(page, "Claim an application under Unclaimed");
  await button(page, "Unclaimed").click();
  await sees(page, "20 applications");
  await button(page, "Next").click();
  await shows(page, "L16 L17 L18 L19 L20");
  await button(page, "Previous").click();
  await sees(page, "applicant1@example.org");
  await page.getByLabel("Order").selectOption("Largest first");
  await page.getByLabel("Least amount").fill("21000");
  await shows(page, "L13 L3");
  await service.submit("L21", 21_500, bob, "<b>zoë</b>@example.org");
  await shows(page, "L13 L21 L3");
  await page.getByLabel("Least amount").fill("");
  await page.getByLabel("Search").fill("ZOE example");
  await shows(page, "L21");
  await page.getByRole("link", { name: "L21" }).click();
  await sees(page.getByRole("region", { name: "Application", exact: true }), "<b>zoë</b>@example.org");
  await may(page, "Claim, Decline, Cancel");

  const phone = await signIn(t, origin, bob, { viewport: { width: 390, height: 780 }, colorScheme: "dark" });
  await button(phone, "Unclaimed").click();
  await sees(phone, "21 applications");
  await picture(phone, "phone-queue");
  await phone.evaluate(() => (location.hash = "L21"));
  await may(phone, "Claim, Decline, Cancel");
  await button(page, "Claim").click();
  await may(phone, "Decline, Cancel");
  await sees(phone, "the application is the case of ann");
  await sees(page, "No application matches");
  await button(page, "Send an offer").click();
  await sees(page.getByRole("list", { name: "Offers" }), "Sent by ann");
  await sees(page, "nobody may approve their own offer");
  await page.getByLabel("Search").fill("");
  await button(page, "All").click();
  await sees(page, "21 applications");
  await may(phone, "Approve, Decline, Cancel");
  await Promise.all([picture(page, "desk"), picture(phone, "phone-application")]);
  assert(await phone.evaluate(() => document.documentElement.scrollWidth <= innerWidth));

  await button(page, "My queue").click();
  await shows(page, "L21");
  await button(phone, "Approve").click();
  await sees(page.getByRole("list", { name: "History" }), "Approved for €21,500");
  await may(page, "");
  await sees(page, "0 applications");

  await button(page, "New application").click();
  await page.getByLabel("applicant's name").fill("Ada Quill");
  await page.getByLabel("e-mail address").fill("applicant2@example.org");
  await page.getByLabel("Amount in euros").fill("750");
  await button(page, "Submit").click();
  await sees(page, "has an open application already");
  await page.getByLabel("e-mail address").fill("another@example.org");
  await button(page, "Submit").click();
  await sees(page, "Submitted for €750");
  await sees(page, "Ada Quill, another@example.org");
  await button(page, "Forget").click();
  await sees(page, "Erased at their request");

  service.child.kill("SIGKILL");
  await sees(page, "Not live: the connection is lost");
  await may(page, "");
  await picture(page, "lost");
});

for (const [store, flags] of [["directory", []], ["garage", ["--blobs", `${process.env.BOMBAY_S3}/page`]]]) {
  test(`s14_s17_a_pdf_is_attached_and_downloaded_and_a_letter_appears_as_it_is_written_${store}`, async (t) => {
    const origin = await servePage(t);
    const service = await desk(t, ["--listen", listen, "--cors-origin", origin, ...flags]);
    await service.submit("L1", 900, ann);
    const [page, other] = [await signIn(t, origin, ann), await signIn(t, origin, bob, { viewport: { width: 390, height: 780 } })];
    for (const each of [page, other]) await sees(each, "Unclaimed").then(() => each.evaluate(() => (location.hash = "L1")));
    const attach = (name, buffer, mimeType = "application/pdf") => page.getByLabel("Attach a PDF").setInputFiles({ name, mimeType, buffer });
    const [name, pdf] = ["Zoë's pay slip; 100%.pdf", Buffer.concat([Buffer.from("%PDF-1.7\n"), randomBytes(3 << 20)])];
    await attach(name, pdf);
    const [download] = await Promise.all([other.waitForEvent("download"), button(other, name).click()]);
    assert.equal(download.suggestedFilename(), name);
    assert(readFileSync(await download.path()).equals(pdf));

    await attach("page.pdf", Buffer.from("<script>alert(1)</script>"));
    await sees(other, "Failed: it is no PDF");
    await attach("photo.png", pdf, "image/png");
    await sees(page, "takes only application/pdf");
    await button(page, "Remove page.pdf").click();
    await eventually(async () => (await other.getByRole("list", { name: "Documents" }).getByRole("listitem").count()) === 1);

    await other.evaluate(() => {
      const read = () => document.querySelector(".letter p")?.textContent;
      new MutationObserver(() => read() && (globalThis.drafts ??= new Set()).add(read())).observe(document.body, { subtree: true, childList: true, characterData: true });
    });
    await button(page, "Decline").click();
    await sees(other.getByRole("region", { name: "Decision letter" }), "Sealed");
    const drafts = await other.evaluate(() => [...globalThis.drafts]);
    assert.match(drafts.at(-1), /^Dear applicant,[^]*cannot offer you this loan[^]*The loan desk$/);
    assert(drafts.length > 2 && drafts.every((draft) => drafts.at(-1).startsWith(draft)), JSON.stringify(drafts));
    await Promise.all([picture(page, "dossier"), picture(other, "phone-dossier")]);
    assert(await other.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  });
}
