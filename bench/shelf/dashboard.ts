// Times the dashboard in Chromium, on a large local shelf and then on a team remote. See docs/benchmarks.md.
// Usage: node bench/shelf/dashboard.ts [HANDOFFS]
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createHandoffId } from "../../src/shelf/handoff.ts";
import { launchChromium, saveAndSendTo, startDashboard } from "../../test/dashboard/support.ts";
import { createDocument, createTeam, saveDocument } from "../../test/shelf/support.ts";
import { createScratchHome, writeFixture } from "../../test/support/home.ts";
import { measureMs, printMedianTimes } from "../support/timing.ts";
import { formatFastImportData, runFastImport } from "./fast-import.ts";

const HANDOFF_COUNT = Number(process.argv[2] ?? 10_000);
const ROUNDS = 3;
const DOCUMENT = createDocument().repeat(40);

const { sender, recipient, remote } = createTeam(createScratchHome(), createScratchHome());
const browser = await launchChromium();
const page = await browser.newPage();
// Otherwise each round would open with the previous round's filter.
await page.addInitScript(() => location.host && localStorage.clear());

/** Returns `HANDOFF_COUNT` copies of `original` with distinct titles and varied files. The first keeps its id. */
function createHandoffCopies(original) {
	return Array.from({ length: HANDOFF_COUNT }, (_, index) => ({
		...original,
		id: index === 0 ? original.id : createHandoffId(),
		title: `Task ${index}.`,
		files: [`src/part-${index % 500}.ts`, "package.json"],
	}));
}

const waitForListedCount = (count) =>
	page.waitForFunction(
		(expected) => document.querySelector("#group-mine .amount")?.textContent === expected,
		count.toLocaleString("en"),
		{ timeout: 300_000 },
	);

async function measureDashboard(title, home) {
	let dashboard = await startDashboard(home);
	const loadPage = async () => {
		await page.goto(dashboard.url, { waitUntil: "commit" });
		await waitForListedCount(HANDOFF_COUNT);
	};
	const stopDashboard = () => page.goto("about:blank").then(dashboard.stop);
	try {
		console.log(`\n${title}: on first use, the list appears after ${(await measureMs(loadPage)).toFixed(0)} ms`);
		const rows = {
			stop: stopDashboard,
			"start, until the address is printed": async () => {
				dashboard = await startDashboard(home);
			},
			"open the page, until the list appears": loadPage,
			"from then until the detail view appears": () => page.waitForFunction(() => document.querySelector("article")),
			filter: () => page.fill("#filter", `task ${HANDOFF_COUNT - 1}.`).then(() => waitForListedCount(1)),
			"GET /api/handoffs": () => dashboard.callApi("handoffs"),
		};
		await printMedianTimes(title, rows, ROUNDS);
	} finally {
		await stopDashboard();
	}
}

try {
	const shelfDirectory = join(sender.dataDirectory, "shelf");
	for (const copy of createHandoffCopies(
		JSON.parse(readFileSync(join(shelfDirectory, `handoffs/${await saveDocument(sender)}.json`), "utf8")),
	)) {
		writeFixture(join(shelfDirectory, `handoffs/${copy.id}.json`), copy);
		writeFixture(join(shelfDirectory, `documents/${copy.id}.md`), DOCUMENT);
	}
	await measureDashboard(`${HANDOFF_COUNT} handoffs on the local shelf`, sender);

	rmSync(shelfDirectory, { recursive: true });
	const sentId = await saveAndSendTo(sender, "@reviewer", "Sent");
	const commits = createHandoffCopies(JSON.parse(remote.git(["show", `refs/handoffs/${sentId}:handoff.json`]))).map(
		(copy) =>
			`commit refs/handoffs/${copy.id}\ncommitter Test User <user@example.com> 0 +0000\n${formatFastImportData("sent")}` +
			`M 100644 inline handoff.json\n${formatFastImportData(JSON.stringify(copy))}M 100644 :1 dossier.md\n`,
	);
	remote.git(["update-ref", "-d", `refs/handoffs/${sentId}`]);
	runFastImport(remote, `blob\nmark :1\n${formatFastImportData(DOCUMENT)}${commits.join("")}`);
	await measureDashboard(`${HANDOFF_COUNT} handoffs in a bare repository`, recipient);
} finally {
	await browser.close();
	sender.remove();
	recipient.remove();
}
