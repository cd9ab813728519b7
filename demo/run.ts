// Runs `/sh --now` in the real Pi on a sample session and prints the dossier. It needs no API key or network.
import { join } from "node:path";
import { createScratchHome, writeFixture } from "../test/support/home.ts";
import { startPi } from "../test/support/pi.ts";
import { readSessionEntries, SessionWriter } from "../test/support/session.ts";

const home = createScratchHome();
const writeProjectFile = (path, text) => writeFixture(join(home.project, path), text);
writeProjectFile("src/upload.js", "export const upload = (file) => send(file);\n");
writeProjectFile("src/sync.js", "export const sync = (files) => files.map(send);\n");
home.git("add", ".");
home.git("commit", "-m", "Add the uploader");
const commit = home.git("rev-parse", "HEAD");

writeProjectFile("src/retry.js", "export const retry = (work) => work().catch(work);\n");
writeProjectFile("src/upload.js", "export const upload = (file) => retry(() => send(file));\n");
const session = new SessionWriter(home.project, { startedAt: Date.now() })
	.add({ type: "custom", customType: "handoff-start", data: { version: 1, commit } })
	.addUserMessage("Uploads fail on a flaky network. Add retries. Commit if you like, but never push to main.")
	.addToolCall("read", { path: "src/upload.js" }, "export const upload = (file) => send(file);")
	.addToolCall("read", { path: "src/sync.js" }, "export const sync = (files) => files.map(send);")
	.addToolCall("read", { path: "upload.log" }, "POST /files failed: ECONNRESET after 3012 ms\n".repeat(1000))
	.addAssistantMessage(
		"I can use a fixed delay or exponential backoff. Backoff is kinder to the server. Shall I use it?",
	)
	.addUserMessage("yes")
	.addToolCall("write", { path: "src/retry.js" }, "Wrote src/retry.js")
	.addToolCall("edit", { path: "src/upload.js" }, "Edited src/upload.js")
	.addUserMessage("Test it against staging, with API_TOKEN=made-up-token-4711")
	.addToolCall("bash", { command: "npm test 2>&1 | tail -2" }, "FAIL sync gives up after one error\n7 passed, 1 failed")
	.addAssistantMessage(
		"upload() retries now. sync() has its own loop and still fails one test. Shall I move it to retry() too?",
	);
const oldFile = writeFixture(join(home.root, "sample.jsonl"), String(session));

const pi = startPi(home, { args: ["--session", oldFile] });
try {
	const report = await pi.handOff("/sh --now");
	const { sessionFile } = await pi.getState();
	const [header, ...entries] = readSessionEntries(sessionFile);
	console.log(`${await pi.getDossier()}\n\n${"─".repeat(80)}\n${report}\n`);
	console.log(`Old session: ${oldFile} (${session.entries.length} entries)`);
	console.log(`New session: ${sessionFile} (${entries.length} entries)`);
	console.log(`  its parentSession: ${header.parentSession}`);
} finally {
	await pi.kill();
}
