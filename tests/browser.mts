// An operator's morning, in Chromium. Issue 1's implementer waits at the sandbox's gate.
import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { chromium, type Locator } from "playwright-core";

const [executablePath, address, hostile, finishedRound, runningRound] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage();
const complaints: string[] = [];
let loads = 0;
page.on("load", (): number => loads++);
page.on("pageerror", (error): number => complaints.push(error.message));
page.on("console", (message): number => complaints.push(message.text()));

const link = (name: string): Locator => page.getByRole("link", { name }).first();

async function assertInert(text: string): Promise<void> {
  await page.getByText(text).first().waitFor();
  assert.equal(await page.locator("main img, main script, main b").count(), 0);
  assert.equal(await page.evaluate("window.pwned"), undefined);
}

await page.goto(address);
await page.locator(".lane", { hasText: "implement" }).locator(".running").waitFor();
await assertInert(hostile);
await link("#1").click();
await page.locator("#jobs").getByRole("link", { name: "implement" }).click();
await page.locator("#stdout").waitFor();
await assertInert(hostile);

// From here to the merge, the page keeps up by itself.
await link("#1").click();
await page.waitForLoadState();
await page.locator("#jobs").waitFor();
const loadsBefore = loads;
const box = page.getByLabel("Correction for issue 1");
await box.fill("Bolt it on,\n");
await writeFile(`${process.env.SANDBOX}/gate`, "\n");
await page.locator("#standing", { hasText: "HITL_WAIT" }).waitFor();
await page.getByText("Still unanswered").waitFor();
// The draft and the focus have outlasted those changes.
await page.keyboard.type("then paint it.");
await page.keyboard.press("Tab");
await page.keyboard.press("Enter");
await page.locator("#standing", { hasText: "MERGED" }).waitFor();
await page.locator(".chart .mark", { hasText: "corrected" }).waitFor();
await assertInert("<b>No flange</b>");
assert.equal(loads, loadsBefore);

await page.setViewportSize({ width: 360, height: 700 });
assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"));
await link("See the change").click();
await page.locator(".added", { hasText: "+hitl 0" }).waitFor();

await link("Rounds").click();
await link(finishedRound).click();
await assertInert("<img src=x onerror=window.pwned=1>.html");
await link(".html").click();
await assertInert(hostile);
const download = page.waitForEvent("download");
await link("Download").click();
assert.match((await download).suggestedFilename(), /\.html$/);

await link("Overview").click();
await link(runningRound).click();
await page.getByText("still at it").waitFor();
await page.getByText("Kill…").click();
await page.getByRole("button", { name: "Kill this round" }).click();
await page.locator("#standing .badge", { hasText: "cancelled" }).waitFor();

await browser.close();
assert.deepEqual(complaints, []);
