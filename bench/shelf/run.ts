// Times the shelf with 10,000 waiting handoffs in one project. See docs/benchmarks.md.
// Usage: node bench/shelf/run.ts [HANDOFFS] [ROUNDS]
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createShelfContext } from "../../src/shelf/context.ts";
import { createHandoffId } from "../../src/shelf/handoff.ts";
import { listWaitingHandoffs } from "../../src/shelf/query.ts";
import { commitAll, createBareRepository, createDocument, setTeamRemote } from "../../test/shelf/support.ts";
import { CLI_PATH } from "../../test/support/cli.ts";
import { createScratchHome, writeFixture } from "../../test/support/home.ts";
import { startPi } from "../../test/support/pi.ts";
import { startMcpServer } from "../support/mcp.ts";
import { measureMs, printMedianTimes } from "../support/timing.ts";
import { formatFastImportData, runFastImport } from "./fast-import.ts";

const HANDOFF_COUNT = Number(process.argv[2] ?? 10_000);
const printBenchmark = (title, rows) => printMedianTimes(title, rows, Number(process.argv[3] ?? 9));

const [home, emptyHome] = [createScratchHome(), createScratchHome()];
const runNode = (args, input) =>
	execFileSync(process.execPath, args, { cwd: home.project, env: home.env, input, maxBuffer: 2 ** 30, stdio: "pipe" });
const runCli = (...args) => String(runNode([CLI_PATH, ...args], createDocument())).trim();

async function startAndStopPi(piHome) {
	const pi = startPi(piHome);
	await pi.getState();
	await pi.kill();
}

try {
	commitAll(home, { "upload.js": "one\n" });
	let id = runCli("save", "-");
	const metadataDirectory = join(home.dataDirectory, "shelf/handoffs");
	const original = JSON.parse(readFileSync(join(metadataDirectory, `${id}.json`), "utf8"));
	for (let index = 1; index < HANDOFF_COUNT; index++) {
		const copy = {
			...original,
			id: createHandoffId(),
			events: [{ ...original.events[0], at: new Date().toISOString() }],
		};
		writeFixture(join(metadataDirectory, `${copy.id}.json`), copy);
		writeFixture(join(home.dataDirectory, `shelf/documents/${copy.id}.md`), createDocument().repeat(40));
	}

	await printBenchmark(`${HANDOFF_COUNT} handoffs, within a process`, {
		"read and parse the metadata": () =>
			readdirSync(metadataDirectory).map((name) => JSON.parse(readFileSync(`${metadataDirectory}/${name}`, "utf8"))),
		list: async () => listWaitingHandoffs(await createShelfContext(home.dataDirectory, home.project, "cli")),
	});

	const readAllScript = `const at = process.argv[1]; for (const name of fs.readdirSync(at)) JSON.parse(fs.readFileSync(at + "/" + name, "utf8"))`;
	await printBenchmark("As a process", {
		"node, doing nothing": () => runNode(["-e", ""]),
		"node, reading and parsing the metadata": () => runNode(["-e", readAllScript, metadataDirectory]),
		list: () => runCli("list"),
		"list --json": () => runCli("list", "--json"),
		"--help": () => runCli("--help"),
		save: () => {
			id = runCli("save", "-");
		},
		show: () => runCli("show", id),
		take: () => runCli("take", id),
		release: () => runCli("release", id),
		view: () => runCli("view"),
	});

	let mcpServer: Awaited<ReturnType<typeof startMcpServer>>;
	await printBenchmark("Over MCP", {
		"start and connect": async () => {
			mcpServer = await startMcpServer(home);
		},
		save: async () => {
			({ id } = await mcpServer.callTool("save", { document: createDocument() }));
		},
		list: () => mcpServer.callTool("list", {}),
		show: () => mcpServer.callTool("show", { id }),
		take: () => mcpServer.callTool("take", { id }),
		close: () => mcpServer.close(),
	});

	await printBenchmark("Pi, until it answers over RPC", {
		"no shelf": () => startAndStopPi(emptyHome),
		[`${HANDOFF_COUNT} handoffs`]: () => startAndStopPi(home),
	});

	const remote = createBareRepository(home);
	setTeamRemote(home, remote.path);
	writeFixture(join(home.project, "upload.js"), "two\n");
	await printBenchmark("With a bare repository as teamRemote", {
		save: () => {
			id = runCli("save", "-");
		},
		send: () => runCli("send", id, "user@example.com", "--yes"),
		list: () => runCli("list"),
		take: () => runCli("take", id, "--yes", "--no-patch"),
		reply: () => runCli("reply", id, "Which caller?", "--yes"),
		done: () => runCli("done", id, "--yes"),
	});

	// The last scenario has `HANDOFF_COUNT` handoffs on the remote and none on the local shelf.
	const sentHandoff = JSON.parse(remote.git(["show", `refs/handoffs/${id}~3:handoff.json`]));
	const commits = Array.from({ length: HANDOFF_COUNT }, () => {
		id = createHandoffId();
		const files = {
			"handoff.json": JSON.stringify({ ...sentHandoff, id }),
			"dossier.md": createDocument(id).repeat(40),
		};
		const tree = Object.entries(files).map(([name, text]) => `M 100644 inline ${name}\n${formatFastImportData(text)}`);
		return `commit refs/handoffs/${id}\ncommitter A <a@example.com> 0 +0000\n${formatFastImportData("sent")}${tree.join("")}`;
	});
	runFastImport(remote, commits.join(""));
	rmSync(join(home.dataDirectory, "shelf"), { recursive: true });
	const firstListMs = await measureMs(() => runCli("list"));
	await printBenchmark(`${HANDOFF_COUNT} handoffs on the remote, whose first list took ${firstListMs.toFixed(0)} ms`, {
		"git ls-remote": () => execFileSync("git", ["ls-remote", remote.path], { env: home.env, maxBuffer: 2 ** 30 }),
		list: () => runCli("list"),
		reply: () => runCli("reply", id, "Which caller?", "--yes"),
	});
} finally {
	home.remove();
	emptyHome.remove();
}
