// Generates the README's image, docs/handoff.svg: two handoffs and /sh-chain in the real Pi with a scripted model.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createScratchHome, PRICED_MODEL_FIELDS, ROOT, writeFixture } from "../test/support/home.ts";
import { createBashCall, createNotesReply, startScriptedModel } from "../test/support/model.ts";
import { startTerminal } from "../test/support/tmux.ts";
import { renderSvg } from "./svg.ts";

const COLUMNS = 92;
const CAPTION =
	"The real Pi after /sh and /sh-chain. The model is scripted, so its times and costs are no real model's.";
const RULES = ["Never push to main.", "Add no new dependencies."];

const HOPS = [
	{
		prompt: `Uploads fail on a flaky network. Find out why. ${RULES.join(" ")}`,
		logReadCount: 6,
		reply: "The server resets the connection after 3 s under load, and upload() gives up at once.",
		replyPattern: /resets the connection/,
		notes: { Task: "Add retries to upload().", "Next step": "Write retry()." },
	},
	{
		prompt: "Add retries with exponential backoff.",
		logReadCount: 8,
		reply: "upload() retries now, and its tests pass. Shall I move sync() to retry() too?",
		replyPattern: /retries now/,
		notes: { Task: "Retry every upload with backoff, until all tests pass." },
	},
];

const model = await startScriptedModel();
const settings = { theme: "dark", quietStartup: true };
const home = createScratchHome({ url: model.url, modelFields: PRICED_MODEL_FIELDS, settings });
writeFixture(join(home.project, "upload.log"), "POST /files failed: ECONNRESET after 3012 ms\n".repeat(1000));
const terminal = startTerminal(home, { columns: COLUMNS, rows: 30 });
try {
	await terminal.waitForScreen(/200k/);
	for (const [index, hop] of HOPS.entries()) {
		let remainingLogReads = hop.logReadCount;
		model.script = (request) => {
			if (request.isNotesRequest)
				return createNotesReply(request, { ...hop.notes, Rules: RULES.map((rule) => `> ${rule}`).join("\n") });
			return remainingLogReads-- > 0 ? createBashCall("cat upload.log") : { text: hop.reply };
		};
		terminal.submitInput(hop.prompt);
		await terminal.waitForScreen(hop.replyPattern);
		terminal.submitInput("/sh");
		await terminal.waitForScreen(new RegExp(`Hop ${index + 2}[^]*Handed off`));
	}
	terminal.submitInput("/sh-chain");
	await terminal.waitForScreen(/Total: 3 sessions/);
	const screen = terminal.captureAnsiScreen();
	if (screen.includes(home.root) || screen.includes(ROOT))
		throw new Error("The captured screen contains a local absolute path.");
	writeFileSync(join(ROOT, "docs/handoff.svg"), renderSvg(screen, { columns: COLUMNS, caption: CAPTION }));
} finally {
	terminal.close();
	model.close();
	home.remove();
}
