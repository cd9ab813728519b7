import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createHandoffId } from "../../src/shelf/handoff.ts";
import {
	commitAll,
	createDocument,
	createTeam,
	createTestHome,
	saveDocument,
	writeProjectFile,
} from "../shelf/support.ts";
import { runCli, runCliJson } from "../support/cli.ts";
import { writeFixture } from "../support/home.ts";
import { SessionWriter } from "../support/session.ts";
import { saveAndSendTo, startTestDashboard, useBrowser } from "./support.ts";

const openPage = useBrowser();
const LONG_DOCUMENT = createDocument("Add retries.", "A line.\n\n".repeat(200));
const TYPED_TEXT = String.raw`Edit pkg/__init__.py so that 2*3*4 works, and match \d+\.\d+`;

function writeSession(home, name) {
	const session = new SessionWriter(home.project).addUserMessage(TYPED_TEXT).addAssistantMessage("Two tests remain.");
	const directory = join(home.dataDirectory, `../sessions/-${home.project.replaceAll("/", "-")}--`);
	const file = join(directory, `2027-01-04T09-30-00-000Z_${session.header.id}.jsonl`);
	writeFixture(file, `${session.add({ type: "session_info", name })}`);
}

const expectInViewport = (page, selector) =>
	expect
		.poll(async () => {
			const { y, height } = await page.locator(selector).first().boundingBox();
			return y >= 0 && y + height <= page.viewportSize().height;
		})
		.toBe(true);

test("the note of a send survives Esc in its review", async () => {
	const { sender } = createTeam();
	await saveDocument(sender);
	const { page, keyboard, expectTextMatch } = await openPage((await startTestDashboard(sender)).url);
	await page.locator("article").waitFor();
	await keyboard.type("s@reviewer");
	await page.locator("[name=note]").fill("A long note");
	await keyboard.press("Control+Enter");
	await expectTextMatch("#summary", /A long note/);
	await keyboard.press("Escape");
	await keyboard.press("s");
	expect(await page.locator("[name=note]").inputValue()).toBe("A long note");
});

test("a reply, the filter, the selection and the focus survive a reload and a restart of the server", async () => {
	const { sender } = createTeam();
	await saveDocument(sender, createDocument(), "--title", "Older task");
	await saveDocument(sender, createDocument(), "--title", "Newer task");
	const { url, stop } = await startTestDashboard(sender);
	const { page, context, keyboard, expectTexts } = await openPage(url);
	await page.getByLabel("Filter").fill("task");
	await page.locator(".row", { hasText: "Older" }).click();
	await expectTexts("article > header h2").toEqual(["Older task"]);
	await keyboard.type("rHalf");
	await page.reload();
	await page.locator("article").waitFor();
	await keyboard.type(" a");
	await stop();
	await keyboard.type(" reply");
	const restarted = await openPage((await startTestDashboard(sender)).url, { context });
	await restarted.expectTexts("article > header h2").toEqual(["Older task"]);
	await restarted.keyboard.type(", continued");
	expect(await restarted.page.getByLabel("Reply").inputValue()).toBe("Half a reply, continued");
	expect(await restarted.page.getByLabel("Filter").inputValue()).toBe("task");
});

// The keys are frozen: browsers keep the drafts that release 0.3.0 stored under them.
test("drafts that release 0.3.0 stored are restored", async () => {
	const { sender } = createTeam();
	const id = await saveDocument(sender);
	const { page, keyboard } = await openPage((await startTestDashboard(sender)).url);
	const drafts = { [`reply ${id}`]: "Half a reply", [`send to ${id}`]: "@reviewer", [`send note ${id}`]: "A note" };
	await page.evaluate((entries) => void Object.assign(localStorage, entries), drafts);
	await page.reload();
	await expect.poll(() => page.getByLabel("Reply").inputValue()).toBe("Half a reply");
	await keyboard.press("s");
	expect(await page.locator("[name=to]").inputValue()).toBe("@reviewer");
	expect(await page.locator("[name=note]").inputValue()).toBe("A note");
});

test("the address holds the filter, the selection and both scroll positions", async () => {
	const home = createTestHome();
	const shelfDirectory = join(home.dataDirectory, "shelf");
	const original = JSON.parse(readFileSync(join(shelfDirectory, `handoffs/${await saveDocument(home)}.json`), "utf8"));
	for (let index = 0; index < 40; index++) {
		const id = createHandoffId();
		writeFixture(join(shelfDirectory, `handoffs/${id}.json`), { ...original, id, title: `Copy ${index}` });
		writeFixture(join(shelfDirectory, `documents/${id}.md`), LONG_DOCUMENT);
	}
	const { page, expectTexts } = await openPage((await startTestDashboard(home)).url);
	const readView = (tab) =>
		tab.evaluate(() => ({
			filter: ["#filter", "#status"].map((selector) => document.querySelector(selector).value),
			rowCount: document.querySelectorAll(".row").length,
			selected: [document.querySelector(".row[aria-current]")?.dataset.id, document.querySelector("article")?.id],
			scroll: [".groups", "main"].map((selector) => document.querySelector(selector).scrollTop),
		}));
	await page.getByLabel("Filter").fill("copy");
	await page.getByLabel("Status").selectOption("waiting");
	await expectTexts(".group .amount").toEqual(["40"]);
	await page.getByRole("button", { name: "Show more" }).click();
	await page.locator(".row").nth(30).click();
	await expectTexts("article > header h2").toEqual([await page.locator(".title").nth(30).innerText()]);
	await page.locator("main").evaluate((main) => {
		main.scrollTo(0, 900);
		return new Promise((resolve) => main.addEventListener("scrollend", resolve));
	});
	const expectedView = await readView(page);
	expect(expectedView.scroll[0]).toBeGreaterThan(0);

	await page.reload();
	await expect.poll(() => readView(page)).toEqual(expectedView);
	const otherBrowser = await openPage(page.url());
	await expect.poll(() => readView(otherBrowser.page)).toEqual(expectedView);
	await page.locator(".row").nth(31).click();
	await page.getByLabel("Filter").fill("copy 7 and more");
	await expectTexts(".more").toEqual([]);
	await page.goBack();
	await expect.poll(() => readView(page)).toEqual(expectedView);
});

test("the counters omit a declined handoff, and a question waits for the sender", async () => {
	const { sender, recipient } = createTeam();
	const askedId = await saveAndSendTo(sender, "@reviewer", "Asked");
	await runCliJson(recipient, ["take", askedId, "--yes"]);
	const declinedId = await saveAndSendTo(recipient, "user@example.com", "Refused");
	await runCliJson(sender, ["decline", declinedId, "--yes"]);
	const { page, expectTexts } = await openPage((await startTestDashboard(sender)).url);
	await expectTexts(".count strong").toEqual(["0", "1", "0"]);
	await expectTexts("#group-others .title").toEqual(["Refused"]);
	await runCliJson(recipient, ["reply", askedId, "Which caller?", "--yes"]);
	await expectTexts("#group-mine .title").toEqual(["Asked"]);
	expect(await page.title()).toBe("(1) Handoffs");
});

test.each([
	["the status", "Outgoing", (page) => page.getByLabel("Status").selectOption("sent")],
	["a name without its accent", "Outgoing", (page) => page.getByLabel("Filter").fill("Jose")],
	["the text of a row", "Claimed", (page) => page.getByLabel("Filter").fill("taken by reviewer")],
])("a filter by %s finds the row %s, and the counters follow it", async (_, title, applyFilter) => {
	const { sender, recipient } = createTeam();
	commitAll(sender, {}, "--author=José García <jg@example.com>");
	await saveAndSendTo(sender, "jg@example.com", "Outgoing");
	await runCliJson(recipient, ["take", await saveAndSendTo(sender, "@reviewer", "Claimed"), "--yes"]);
	const { page, expectTexts, expectTextMatch } = await openPage((await startTestDashboard(sender)).url);
	await expectTexts(".title").toEqual(["Claimed", "Outgoing"]);
	await applyFilter(page);
	await expectTexts(".title").toEqual([title]);
	await expectTexts(".count strong").toEqual(["0", "1", "0"]);
	await expectTextMatch(".row", title === "Outgoing" ? /Sent to José García/ : /Taken by Reviewer/);
});

describe.each([1400, 360])("a long handoff at width %i", (width) => {
	async function openLongHandoff() {
		const { sender, recipient } = createTeam();
		writeProjectFile(sender, "upload.js", "retried\n");
		const id = await saveDocument(sender, LONG_DOCUMENT);
		await runCliJson(sender, ["send", id, "@reviewer", "--note", "Over to you", "--yes"]);
		const { url } = await startTestDashboard(recipient);
		return (await openPage(`${url}#${id}`, { viewport: { width, height: 700 } })).page;
	}

	test("opens with its next step in view", async () => {
		await expectInViewport(await openLongHandoff(), "text=The third caller.");
	});

	test("has its thread and its changes one click away", async () => {
		const page = await openLongHandoff();
		await page.locator("article").waitFor();
		for (const [name, selector] of [
			["Changes", "text=+retried"],
			["Thread", ".thread li"],
		]) {
			await page.locator("main").evaluate((main) => main.scrollTo(0, 4000));
			await page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name }).click();
			await expectInViewport(page, selector);
		}
	});
});

test("an empty shelf names a command that works", async () => {
	const home = createTestHome();
	writeSession(home, "Fix the package");
	const { page, expectTexts, expectTextMatch } = await openPage((await startTestDashboard(home)).url);
	await expectTextMatch("#nothing", /project.teamRemote/);
	const command = await page.locator("#nothing code", { hasText: "pi-handoff" }).innerText();
	expect((await runCli(home, command.split(" ").slice(1))).status).toBe(0);
	await expectTexts(".row").toHaveLength(1);
});

describe("a saved session", () => {
	async function openSavedSession() {
		const home = createTestHome();
		writeSession(home, "Fix the package");
		await runCliJson(home, ["save", "--from", "pi"]);
		return openPage((await startTestDashboard(home)).url);
	}

	test("keeps the characters that the user typed", async () => {
		const { expectTexts } = await openSavedSession();
		await expectTexts(".document").toEqual([expect.stringContaining(`#1 ${TYPED_TEXT}`)]);
	});

	test("opens on its task and state, without the instructions for the model", async () => {
		const { page, expectTexts } = await openSavedSession();
		expect(await page.locator("article").innerText()).not.toContain("This dossier hands over");
		await expectTexts(".summary dd").toEqual(expect.arrayContaining([TYPED_TEXT, expect.stringMatching(/Two tests/)]));
	});

	test("is listed in the chain by its name", async () => {
		await (await openSavedSession()).expectTextMatch(".chain", /Fix the package/);
	});
});
