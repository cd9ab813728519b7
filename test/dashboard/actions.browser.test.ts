import { renameSync } from "node:fs";
import { describe, expect, test } from "vitest";
import {
	commitAll,
	createDocument,
	createTeam,
	createTeamWithOrigin,
	saveDocument,
	writeProjectFile,
} from "../shelf/support.ts";
import { runCliJson } from "../support/cli.ts";
import { createGate } from "../support/gate.ts";
import { saveAndSendTo, startTestDashboard, useBrowser } from "./support.ts";

const openPage = useBrowser();

/** Opens the dashboard of `home`, and waits for the detail pane. */
async function openDashboard(home, options) {
	const dashboard = await startTestDashboard(home);
	const view = await openPage(dashboard.url, options);
	await view.page.locator("article").waitFor();
	return { ...view, dashboard };
}

/** Holds the page's requests to `urlPattern` until the returned gate is opened. */
async function holdRequests(page, urlPattern) {
	const gate = createGate();
	await page.route(urlPattern, (route) => gate.waitUntilOpen().then(() => route.continue()));
	return gate;
}

test("the review of a send shows every commit, file and line", async () => {
	const { sender } = createTeamWithOrigin();
	commitAll(sender, { "committed.js": "a committed line\n" });
	for (let index = 1; index <= 13; index++) writeProjectFile(sender, `part-${index}.js`, `content ${index}\n`);
	const longLine = `${"word ".repeat(400)}end of the long line`;
	writeProjectFile(sender, "zone.js", `${"filler\n".repeat(6000)}${longLine}\n\u001b]0;concealed\u0007\n`);
	await saveDocument(sender);
	const { page, keyboard, expectTexts } = await openDashboard(sender);
	await keyboard.type("s@reviewer\n");
	await expectTexts("#review summary code").toHaveLength(15);
	await page.getByRole("button", { name: "Expand all" }).click();
	const reviewText = await page.locator("#review").innerText();
	for (const text of ["+a committed line", "+content 9", longLine, "⟨U+001B⟩]0;concealed", "Tried a fixed delay."])
		expect(reviewText).toContain(text);
	expect(reviewText.match(/\+filler/g)).toHaveLength(6000);
});

test("the focus and the text of a reply stay when a teammate closes the handoff", async () => {
	const { sender, recipient } = createTeam();
	const otherId = await saveAndSendTo(sender, "@reviewer", "Other");
	const id = await saveAndSendTo(sender, "@reviewer", "Closing");
	const { page, keyboard, expectTexts, expectTextMatch } = await openDashboard(recipient);
	await keyboard.type("rWe ");
	await runCliJson(sender, ["done", id, "--yes"]);
	await expectTextMatch(".standing", /Closed by/);
	await keyboard.type("know, can it wait?");
	expect(await page.getByLabel("Reply").inputValue()).toBe("We know, can it wait?");
	await keyboard.press("Control+Enter");
	await expectTextMatch(".composer .error", /is closed/);
	await expectTexts("dialog").toEqual([]);
	expect((await runCliJson(sender, ["show", otherId])).status).toBe("waiting");
});

test("keys that are typed while the next handoff loads apply to that handoff", async () => {
	const { sender } = createTeam();
	const nextId = await saveDocument(sender, createDocument(), "--title", "Next");
	await saveDocument(sender, createDocument(), "--title", "Displayed");
	const { page, keyboard, expectTexts } = await openDashboard(sender);
	const gate = await holdRequests(page, `**/page/handoffs/${nextId}`);
	await keyboard.type("jcrFor the ");
	gate.open();
	await expectTexts("article > header h2").toEqual(["Next"]);
	await keyboard.type("second");
	expect(await page.getByLabel("Reply").inputValue()).toBe("For the second");
});

test("a second click 300 ms after Review does not send", async () => {
	const { sender } = createTeam();
	writeProjectFile(sender, "upload.js", "retried\n");
	await saveDocument(sender);
	const { page, keyboard, expectTexts, expectTextMatch } = await openDashboard(sender);
	await keyboard.type("s@reviewer");
	await page.clock.install();
	await page.clock.pauseAt(Date.now() + 60_000);
	await page.locator("#confirm").click();
	await expectTextMatch("#summary", /upload.js/);
	await page.clock.runFor(300);
	for (const button of ["#confirm", "#cancel"]) await page.locator(button).click({ force: true });
	expect(await page.locator("dialog form").getAttribute("aria-busy")).toBeNull();
	await expectTexts("#summary").toHaveLength(1);
});

test("a failed send can be repeated", async () => {
	const { sender, remote } = createTeam();
	const id = await saveDocument(sender);
	const { page, keyboard, expectTextMatch } = await openDashboard(sender);
	await keyboard.type("s@reviewer\n");
	await expectTextMatch("#summary", /reviewer@example.com/);
	renameSync(remote.path, `${remote.path}.away`);
	await page.locator("#confirm").click();
	await expectTextMatch("dialog .error", /not sent/);
	renameSync(`${remote.path}.away`, remote.path);
	await page.locator("#confirm").click();
	await expectTextMatch("#toast", /Sent handoff/);
	expect(remote.listRefs()).toBe(`refs/handoffs/${id}`);
});

test("Close as done asks again if a teammate has taken the handoff since the dialog opened", async () => {
	const { sender, recipient } = createTeam();
	const id = await saveAndSendTo(sender, "@reviewer", "Contested");
	const { page, keyboard, expectTextMatch } = await openDashboard(sender);
	await expectTextMatch(".actions", /Close as done/);
	await keyboard.type("cObsolete");
	await runCliJson(recipient, ["take", id, "--yes"]);
	await expectTextMatch(".standing", /Taken by Reviewer/);
	await page.locator("#confirm").click();
	await expectTextMatch("dialog", /has changed.*claimed by Reviewer/s);
	expect((await runCliJson(sender, ["show", id])).status).toBe("claimed");
	await page.locator("#confirm").click();
	await expectTextMatch("#toast", /is done/);
	expect((await runCliJson(sender, ["show", id])).events.at(-1)).toMatchObject({ type: "done", text: "Obsolete" });
});

describe("a reply that is pending while the user selects another handoff", () => {
	async function submitHeldReply() {
		const team = createTeam();
		await saveAndSendTo(team.sender, "@reviewer", "Other");
		const id = await saveAndSendTo(team.sender, "@reviewer", "Slow");
		const view = await openDashboard(team.recipient);
		const selectRow = async (title) => {
			await view.page.locator(".row", { hasText: title }).click();
			await view.expectTexts("article > header h2").toEqual([title]);
		};
		await view.keyboard.type("rWhich caller?");
		const gate = await holdRequests(view.page, "**/reply");
		await view.keyboard.press("Control+Enter");
		await selectRow("Other");
		return { ...team, ...view, id, gate, selectRow };
	}

	test("reports its failure, with a link to its draft", async () => {
		const { remote, page, gate, expectTexts, expectTextMatch } = await submitHeldReply();
		renameSync(remote.path, `${remote.path}.away`);
		gate.open();
		await expectTextMatch("#toast", /reply to “Slow” failed.*Could not reach/s);
		await page.locator("#toast a").click();
		await expectTexts("article > header h2").toEqual(["Slow"]);
		expect(await page.getByLabel("Reply").inputValue()).toBe("Which caller?");
	});

	test("is posted once, and clears its draft", async () => {
		const { sender, id, page, gate, selectRow, expectTextMatch } = await submitHeldReply();
		await selectRow("Slow");
		await page.getByLabel("Reply").press("Control+Enter");
		gate.open();
		await expectTextMatch("#toast", /^Replied/);
		expect(await page.getByLabel("Reply").inputValue()).toBe("");
		expect((await runCliJson(sender, ["show", id])).events.filter(({ type }) => type === "replied")).toHaveLength(1);
	});
});

test("the /takeover command can be copied with the keyboard", async () => {
	const { sender, recipient } = createTeam();
	const id = await saveAndSendTo(sender, "@reviewer", "Mine");
	const { page, keyboard } = await openDashboard(recipient, { permissions: ["clipboard-read", "clipboard-write"] });
	await page.getByRole("button", { name: "Close as done" }).focus();
	await keyboard.press("Tab");
	await keyboard.press("Enter");
	await expect.poll(() => page.evaluate(() => navigator.clipboard.readText())).toBe(`/takeover ${id}`);
});
