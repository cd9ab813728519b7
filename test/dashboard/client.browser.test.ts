import { renameSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { createDocument, createTeam, createTestHome, saveDocument } from "../shelf/support.ts";
import { runCli, runCliJson } from "../support/cli.ts";
import { writeFixture } from "../support/home.ts";
import { saveAndSendTo, startTestDashboard, useBrowser } from "./support.ts";

const openPage = useBrowser();

test("the dashboard keeps the draft and scroll position on updates, and replies, declines and closes", async () => {
	const { sender, recipient, remote } = createTeam();
	writeFixture(join(sender.project, "upload.js"), "retried\n");
	const firstId = await saveAndSendTo(sender, "@reviewer", "Find the cause");
	const longDocument = createDocument("Add **retries**.", "A line.\n\n".repeat(80));
	const id = await saveDocument(sender, longDocument, "--title", "Add retries", "--parent", firstId);
	await runCliJson(sender, ["send", id, "@reviewer", "--note", "Over to you", "--yes"]);
	const { url, stop } = await startTestDashboard(recipient);
	const { page, expectTexts, expectTextMatch, keyboard } = await openPage(url);

	await expectTexts("#group-mine .title").toEqual(["Add retries", "Find the cause"]);
	await expectTextMatch(".document strong", /retries/);
	await expectTextMatch(".thread", /Over to you/);
	await expectTextMatch(".events", /saved by Test User.*sent to you/s);
	await expectTextMatch(".chain", /Find the cause.*this handoff/s);
	await expectTextMatch(".changes", /upload.js.*-one.*\+retried/s);
	await expectTextMatch(".conflicts", /upload.js is also in Find the cause/);
	expect(await page.title()).toBe("(2) Handoffs");

	await keyboard.type("rWhich call");
	await page.locator("main").evaluate((main) => main.scrollTo(0, 900));
	const line = page.locator(".document p").nth(30);
	const initialBox = await line.boundingBox();
	await runCliJson(sender, ["reply", id, "The third one is left.", "--yes"]);
	await expectTextMatch(".thread", /third one is left/);
	expect(await line.boundingBox()).toEqual(initialBox);
	await keyboard.type("er?");
	await keyboard.press("Escape");
	await keyboard.press("j");
	await expectTextMatch("article > header h2", /Find the cause/);
	await keyboard.press("k");
	await expectTextMatch("article > header h2", /Add retries/);
	expect(await page.getByLabel("Reply").inputValue()).toBe("Which caller?");

	renameSync(remote.path, `${remote.path}.away`);
	await keyboard.press("r");
	await keyboard.press("Control+Enter");
	await expectTextMatch(".composer .error", /Could not reach/);
	await expectTextMatch("nav .problem", /Could not reach/);
	await expectTexts("#group-mine .title").toHaveLength(2);
	renameSync(`${remote.path}.away`, remote.path);
	await keyboard.press("Control+Enter");
	await expectTextMatch(".thread .own", /Which caller\?/);
	expect(await page.getByLabel("Reply").inputValue()).toBe("");

	await page.getByRole("button", { name: "Decline" }).click();
	await keyboard.type("No time.");
	await keyboard.press("Control+Enter");
	await expectTexts("#group-others .title").toEqual(["Add retries"]);
	await page.locator(".chain a").click();
	await expectTextMatch("article > header h2", /Find the cause/);
	await keyboard.press("c");
	await page.locator("#confirm").click();
	await expectTexts("#group-done .title").toEqual(["Find the cause"]);
	await expectTexts("article button").toEqual([]);
	expect((await runCliJson(sender, ["show", id])).events.slice(-2)).toMatchObject([
		{ type: "replied", text: "Which caller?", via: "dashboard" },
		{ type: "declined", text: "No time." },
	]);

	await stop();
	await expectTextMatch("#connection", /has stopped/);
});

test("the dashboard previews a send before confirmation, in a narrow viewport and both color schemes", async () => {
	const { sender, remote } = createTeam();
	const { url } = await startTestDashboard(sender);
	const { page, expectTexts, expectTextMatch, keyboard } = await openPage(url, {
		viewport: { width: 360, height: 700 },
		colorScheme: "dark",
	});
	await expectTextMatch(".empty", /No handoffs yet/);
	const getBackgroundColor = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
	expect(await getBackgroundColor()).toBe("rgb(23, 25, 29)");
	await page.emulateMedia({ colorScheme: "light" });
	expect(await getBackgroundColor()).toBe("rgb(255, 255, 255)");

	writeFixture(join(sender.project, "upload.js"), "retried\n");
	await saveDocument(sender, createDocument(), "--title", "Other work");
	const id = await saveDocument(sender, createDocument("x".repeat(300)), "--title", "Größe prüfen");
	await expectTexts(".title").toHaveLength(2);
	await keyboard.type("/nothing like it");
	await expectTextMatch(".empty", /Nothing matches/);
	await page.getByLabel("Filter").fill("PRÜFEN");
	await expectTexts(".title").toEqual(["Größe prüfen"]);
	await keyboard.press("Enter");
	await keyboard.press("Enter");
	await expectTextMatch("article > header h2", /Größe/);
	await expectTexts("nav").toEqual([]);
	expect(await page.locator("main").evaluate((main) => main.scrollWidth)).toBeLessThanOrEqual(360);

	await keyboard.type("s@nobody\n");
	await expectTextMatch("dialog .error", /No author/);
	await page.locator("[name=to]").fill("@reviewer");
	await keyboard.press("Enter");
	await expectTextMatch("#summary", /reviewer@example.com.*upload.js/s);
	expect(remote.listRefs()).toBe("");
	await page.locator("#confirm").click();
	await expectTextMatch("#toast", /Sent handoff/);
	expect(remote.listRefs()).toBe(`refs/handoffs/${id}`);
	await keyboard.press("Escape");
	await expectTexts("#group-awaited .title").toEqual(["Größe prüfen"]);
	await page.goto(`${url}#20200101-00000000`);
	await expectTextMatch("main .empty", /no handoff 20200101-00000000/);
});

test("the served page and the exported file render a teammate's HTML as text", async () => {
	const { sender, recipient } = createTeam();
	const markup = `"><img src=x onerror=alert(1)>`;
	sender.git("config", "user.name", `A "quoted" & name`);
	writeFixture(join(sender.project, `${markup}.js`), `${markup}\n`);
	const id = await saveDocument(
		sender,
		createDocument(`${markup} ![a](a.png) [b](javascript:alert(1))`),
		"--title",
		markup,
	);
	await runCliJson(sender, ["send", id, "@reviewer", "--note", markup, "--yes"]);
	await runCliJson(sender, ["reply", id, markup, "--yes"]);
	const fileUrl = pathToFileURL((await runCli(recipient, ["view"])).stdout.trim()).href;
	for (const url of [(await startTestDashboard(recipient)).url, fileUrl]) {
		const { page, expectTexts } = await openPage(url);
		for (const selector of [".title", ".said", "article > header h2", ".document", ".thread", ".changes"]) {
			await expectTexts(selector).toEqual([expect.stringContaining(markup)]);
		}
		expect(await page.locator("img, [onerror], a[href^=javascript]").count()).toBe(0);
	}
});

test("the exported file supports keyboard navigation and filters by dossier text, and has no actions", async () => {
	const home = createTestHome();
	await runCliJson(home, ["take", await saveDocument(home, createDocument("Tune the cache."), "--title", "First")]);
	await saveDocument(home, createDocument(), "--title", "Second");
	const { page, expectTexts, keyboard } = await openPage(
		pathToFileURL((await runCli(home, ["view"])).stdout.trim()).href,
	);
	await expectTexts("article > header h2").toEqual(["Second"]);
	await keyboard.press("j");
	await expectTexts("article > header h2").toEqual(["First"]);
	await keyboard.type("/cache");
	await expectTexts(".title").toEqual(["First"]);
	await page.getByLabel("Status").selectOption("waiting");
	await expectTexts("#nothing").toHaveLength(1);
	expect(await page.locator("form, [data-action]").count()).toBe(0);
});
