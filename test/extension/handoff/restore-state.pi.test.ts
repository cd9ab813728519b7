// Tests that extension state which survives /compact also survives /sh, using Pi's example extensions.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readPiSession } from "../../../src/transcript/pi/files.ts";
import { parsePiTurns } from "../../../src/transcript/pi/parser.ts";
import { createTestEnvironment } from "../../support/environment.ts";
import { createRemoteGate, writeExtension } from "../../support/gate.ts";
import { PI_PACKAGE_DIRECTORY, ROOT, writeFixture } from "../../support/home.ts";
import { createBashCall } from "../../support/model.ts";
import { createToolLoopScript, startGatedHandoff, startWithPrompt } from "../../support/scenarios.ts";
import { withExtension } from "../../support/user-messages.ts";

const getExamplePath = (name) => join(PI_PACKAGE_DIRECTORY, "examples/extensions", name);
const withExtensions = (...extensions) => ({ extensions: [ROOT, ...extensions] });
const createToolCall = (name, input) => ({ tool: { name, input } });

/** Makes the model send `calls` in consecutive turns. Resolves to the request that contains the last result. */
async function runToolCalls({ pi, model }, ...calls) {
	model.script = ({ isNotesRequest }) => (isNotesRequest ? undefined : calls.shift());
	await pi.promptAndWait("Go on.");
	return model.requests.at(-1);
}

test("plan mode blocks tools after two handoffs and for a held prompt, and /plan still disables it", async () => {
	const scenario = await startWithPrompt({ pi: withExtensions(getExamplePath("plan-mode")) });
	const { pi, model, home } = scenario;
	const file = writeFixture(join(home.project, "precious.txt"), "");
	await pi.submitInput("/plan");
	await pi.handOff("/sh --now");
	expect((await runToolCalls(scenario, createBashCall("rm precious.txt"))).latestText).toContain("Plan mode");

	const calls = [createBashCall("rm precious.txt")];
	model.script = () => calls.shift();
	const notesGate = await startGatedHandoff(scenario);
	await pi.submitInput("Delete it.");
	notesGate.open();
	const { tools } = await model.waitForRequest(
		({ text, latestText }) => text.includes("Delete it.") && /blocked/.test(latestText),
	);
	await pi.waitForIdle();
	expect([existsSync(file), tools.includes("write")]).toEqual([true, false]);

	await pi.submitInput("/plan");
	expect((await runToolCalls(scenario, createBashCall("rm precious.txt"))).tools).toContain("write");
	expect(existsSync(file)).toBe(false);
	expect(pi.getNotices().filter((notice) => /memory|not carried/.test(notice))).toEqual([]);
});

test("plan mode enabled before a crash is restored by /sh-recover in another session", async () => {
	const options = { ...withExtensions(getExamplePath("plan-mode")), answer: () => new Promise(() => {}) };
	const { pi, launchPi, model, home } = await startWithPrompt({ pi: options });
	const file = writeFixture(join(home.project, "precious.txt"), "");
	await pi.submitInput("/sh --edit");
	await pi.waitForEvent(({ method }) => method === "editor");
	await pi.submitInput("/plan");
	await pi.kill();
	const restartedPi = launchPi({ ...options, answer: ({ prefill }) => ({ value: prefill }) });
	await restartedPi.handOff("/sh-recover execute");
	const { tools } = await runToolCalls({ pi: restartedPi, model }, createBashCall("rm precious.txt"));
	expect([existsSync(file), tools.includes("write")]).toEqual([true, false]);
});

test("todo, preset and codemode state survives three handoffs without duplicates, hidden from the model and record", async () => {
	const environment = await createTestEnvironment({ settings: { defaultTools: ["bash", "codemode"] } });
	writeFixture(join(environment.home.agentDir, "presets.json"), {
		careful: { instructions: "Touch nothing in vendor/." },
	});
	const scenario = {
		...environment,
		pi: environment.launchPi(withExtensions(getExamplePath("todo.ts"), getExamplePath("preset.ts"))),
	};
	const { pi } = scenario;
	const createTodoCall = (text) => createToolCall("todo", { action: "add", text });
	const createCodemodeCall = (source) => createToolCall("codemode", { code: source });
	await pi.submitInput("/preset careful");
	await runToolCalls(
		scenario,
		createTodoCall("first item"),
		createTodoCall("second item"),
		createCodemodeCall('store("a", 1)'),
		createCodemodeCall('store("b", 2)'),
	);
	for (let hop = 0; hop < 3; hop++) await pi.handOff(hop === 1 ? "/sh" : "/sh --now");

	const { sessionFile } = await pi.getState();
	expect(readFileSync(sessionFile, "utf8").match(/"toolName":"todo"/g)).toHaveLength(2);
	expect(parsePiTurns(readPiSession(sessionFile).entries).filter(({ type }) => type === "result")).toEqual([]);
	const firstRequest = await runToolCalls(scenario);
	expect(JSON.stringify(firstRequest.body.messages)).not.toContain("tool_result");
	expect(firstRequest.system).toContain("Touch nothing in vendor/.");
	expect((await runToolCalls(scenario, createToolCall("todo", { action: "list" }))).latestText).toMatch(
		/#1: first item\n.*#2: second item$/,
	);
	expect(
		(await runToolCalls(scenario, createCodemodeCall('return "sum " + (load("a") + load("b"))'))).latestText,
	).toContain("sum 3");
	expect(pi.getErrors()).toEqual([]);
});

test("restored entries keep their order and branch, and include those appended at session shutdown", async () => {
	const { pi } = await startWithPrompt({
		pi: (home) =>
			withExtensions(
				writeExtension(
					home,
					`const seen = (entries) => entries.filter((e) => e.customType === "mine").map((e) => e.data ?? e.details);
					pi.on("session_shutdown", () => pi.appendEntry("mine", "end"));
					pi.registerCommand("fill", { handler: async (_, ctx) => {
						pi.appendEntry("mine", "a");
						pi.sendMessage({ customType: "mine", content: "only for the old session", details: "b", display: true });
						const fork = ctx.sessionManager.getLeafId();
						pi.appendEntry("mine", "left");
						await ctx.navigateTree(ctx.sessionManager.getEntry(fork).parentId);
						pi.appendEntry("mine", "c");
						pi.sendMessage({ customType: "mine", content: "only for the old session", details: "d", display: true });
					} });
					pi.registerCommand("seen", { handler: async (_, { ui, sessionManager: s }) =>
						ui.notify(seen(s.getEntries()) + " | " + seen(s.getBranch()) + " | " + s.buildSessionProjection().messages.some((m) => m.role === "custom")) });`,
				),
			),
	});
	await pi.submitInput("/fill");
	await pi.handOff("/sh --now");
	expect(await pi.runCommand("/seen")).toBe("a,left,c,d,end | a,c,d,end | false");
});

test("/sh warns about in-memory guards and oversized state before the agent starts", async () => {
	const { pi } = await startWithPrompt({
		pi: (home) =>
			withExtensions(
				getExamplePath("permission-gate.ts"),
				writeFixture(
					join(home.root, "lock.ts"),
					`export default (pi) => { let locked = false;
					pi.registerCommand("lock", { handler: async () => { locked = true; } });
					pi.on("tool_call", () => (locked ? { block: true } : undefined)); }`,
				),
				writeExtension(
					home,
					`pi.registerCommand("hoard", { handler: async () => {
						pi.sendMessage({ customType: "hoard", content: "", details: "x".repeat(21e6), display: false });
						pi.sendMessage({ customType: "hoard", content: "", details: "newest", display: false });
					} });`,
				),
			),
	});
	await pi.submitInput("/hoard");
	const startIndex = pi.events.length;
	await pi.handOff("/sh --now go on");
	const agentStart = await pi.waitForEvent(({ type }) => type === "agent_start", startIndex);
	const earlierNotices = pi.events.slice(startIndex, pi.events.indexOf(agentStart)).map(({ message }) => message ?? "");
	expect(earlierNotices.join("\n")).toMatch(/\/lock .*memory/);
	expect(earlierNotices.join("\n")).toMatch(/older.*hoard.*not carried/i);
	expect(earlierNotices.join("\n")).not.toContain("permission-gate");
	expect(readFileSync((await pi.getState()).sessionFile, "utf8")).toContain('"details":"newest"');
});

/** Configures an MCP server with the tool `lookup`. Every start but the first blocks until `gate` is open. */
function addMcpServer(home, exposure, gate) {
	const server = writeFixture(
		join(home.root, "server.mjs"),
		`import { existsSync, writeFileSync } from "node:fs";
		import { createInterface } from "node:readline";
		const mark = import.meta.filename + ".started";
		if (existsSync(mark)) await fetch("${gate.url}");
		writeFileSync(mark, "");
		const tools = [{ name: "lookup", description: "Look up a ticket", inputSchema: { type: "object", properties: {} } }];
		for await (const line of createInterface({ input: process.stdin })) {
			const { id, params } = JSON.parse(line);
			const result = { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "t", version: "1" }, tools };
			if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
		}`,
	);
	writeFixture(join(home.agentDir, "mcp.json"), {
		mcpServers: { tickets: { command: process.execPath, args: [server], exposure } },
	});
}

const LOOKUP_TOOL = "mcp__tickets__lookup";
const writeToolsProbe = (home) =>
	writeExtension(
		home,
		`pi.registerCommand("active", { handler: async (_, ctx) => ctx.ui.notify("active " + pi.getActiveTools()) });
		pi.registerCommand("only-read", { handler: async () => pi.setActiveTools(["read"]) });`,
	);

test("an MCP tool loaded by tool_search is reactivated when its server reconnects, even after two handoffs", async () => {
	const [environment, gate] = [await createTestEnvironment(), await createRemoteGate()];
	addMcpServer(environment.home, "deferred", gate);
	const scenario = { ...environment, pi: environment.launchPi(withExtensions(writeToolsProbe(environment.home))) };
	const { pi } = scenario;
	expect((await runToolCalls(scenario, createToolCall("tool_search", { query: "ticket" }))).tools).toContain(
		LOOKUP_TOOL,
	);
	await pi.handOff("/sh --now");
	expect((await runToolCalls(scenario)).tools).not.toContain(LOOKUP_TOOL);
	expect(pi.getNotices().at(-1)).toMatch(/not registered yet.*mcp__tickets__lookup/);
	await pi.handOff("/sh --now");
	gate.open();
	await expect.poll(() => pi.runCommand("/active", /^active/), { timeout: 30_000 }).toContain(LOOKUP_TOOL);
	expect((await runToolCalls(scenario)).tools).toContain(LOOKUP_TOOL);
});

test("a deactivated MCP tool stays inactive when its server reconnects after a handoff", async () => {
	const [environment, gate] = [await createTestEnvironment(), await createRemoteGate()];
	addMcpServer(environment.home, "direct", gate);
	const scenario = { ...environment, pi: environment.launchPi(withExtensions(writeToolsProbe(environment.home))) };
	expect((await runToolCalls(scenario)).tools).toContain(LOOKUP_TOOL);
	await scenario.pi.submitInput("/only-read");
	await scenario.pi.handOff("/sh --now");
	gate.open();
	const { tools, latestText } = await runToolCalls(scenario, createToolCall(LOOKUP_TOOL, {}));
	expect([tools, latestText]).toEqual([["read"], expect.stringMatching(/switched off|not found|not active/)]);
});

test("after a guard was switched on in memory, the new session runs no tool until the user's next prompt", async () => {
	const scenario = await startWithPrompt({
		pi: withExtension(`let locked = false;
			pi.registerCommand("lock", { handler: async () => { locked = true; } });
			pi.on("tool_call", () => (locked ? { block: true } : undefined));`),
	});
	const { pi, model, home } = scenario;
	const file = writeFixture(join(home.project, "precious.txt"), "");
	await pi.submitInput("/lock");
	const notesGate = await startGatedHandoff(scenario);
	await pi.submitInput("Clean up.");
	model.script = createToolLoopScript(["rm precious.txt"]);
	const startIndex = pi.events.length;
	notesGate.open();
	await pi.waitForEvent(({ type }) => type === "tool_execution_end", startIndex);
	await pi.waitForIdle();
	expect(existsSync(file)).toBe(true);
	expect(pi.getNotices()).toContainEqual(expect.stringMatching(/\/lock.*No tool runs until your next prompt/));
	model.script = createToolLoopScript(["rm precious.txt"]);
	await pi.promptAndWait("It is fine, go on.");
	expect(existsSync(file)).toBe(false);
});
