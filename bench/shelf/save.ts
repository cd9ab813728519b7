// Times a save through each interface, in a small checkout and with 100,000 untracked files. See docs/benchmarks.md.
// Usage: node bench/shelf/save.ts [UNTRACKED_FILES] [ROUNDS]
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { commitAll, createDocument } from "../../test/shelf/support.ts";
import { CLI_PATH } from "../../test/support/cli.ts";
import { createScratchHome, writeFixture } from "../../test/support/home.ts";
import { startScriptedModel } from "../../test/support/model.ts";
import { startPi } from "../../test/support/pi.ts";
import { startMcpServer } from "../support/mcp.ts";
import { measureMedians, measureMs, printMultiples } from "../support/timing.ts";

const UNTRACKED_FILE_COUNT = Number(process.argv[2] ?? 100_000);
const ROUND_COUNT = Number(process.argv[3] ?? 25);

await using cleanup = new AsyncDisposableStack();
const model = await startScriptedModel();
cleanup.defer(() => model.close());

/** Creates a checkout with one changed file and `fileCount` untracked ones, and returns its benchmark rows. */
async function createRows(fileCount) {
	const home = createScratchHome({ url: model.url });
	cleanup.defer(() => home.remove());
	commitAll(home, { "upload.js": "one\n" });
	const options = { cwd: home.project, env: home.env };
	const mcpServer = await startMcpServer(home);
	cleanup.defer(mcpServer.close);
	const pi = startPi(home);
	cleanup.defer(() => pi.kill());
	await pi.promptAndWait("Add retries.");
	writeFixture(join(home.project, "upload.js"), "two\n");
	for (let index = 0; index < fileCount; index++)
		writeFixture(join(home.project, `untracked/${index % 1000}/${index}.txt`), "text\n");
	const runProgram = (program, args, input) => execFileSync(program, args, { ...options, input, maxBuffer: 2 ** 30 });
	const rows = {
		"git status": () => runProgram("git", ["status", "--porcelain=v2", "--untracked-files=all"]),
		"/sh --save": () => pi.runCommand("/sh --save", /^Saved/),
		"/sh --save --now": () => pi.runCommand("/sh --save --now", /^Saved/),
		"MCP save": () => mcpServer.callTool("save", { document: createDocument() }),
		"pi-handoff save": () => runProgram(process.execPath, [CLI_PATH, "save", "-"], createDocument()),
	};
	const measureOnEmptyShelf = (action) => () => {
		rmSync(join(home.dataDirectory, "shelf"), { recursive: true, force: true });
		return measureMs(action);
	};
	return Object.fromEntries(Object.entries(rows).map(([name, action]) => [name, measureOnEmptyShelf(action)]));
}

for (const fileCount of [0, UNTRACKED_FILE_COUNT]) {
	const times = await measureMedians(await createRows(fileCount), ROUND_COUNT);
	printMultiples(`${fileCount} untracked files (median of ${ROUND_COUNT})`, times);
}
