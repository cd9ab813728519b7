import { readFileSync, statSync, utimesSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { connectMcpClient, FAKE_TOKEN, writeShellScript } from "../shelf/support.ts";
import { ClaudeSession, CodexSession } from "../support/agent-transcripts.ts";
import { runCli, runCliJson, runCliProcess } from "../support/cli.ts";
import { PI_CLI, ROOT, writeFixture } from "../support/home.ts";
import { createNotesReply } from "../support/model.ts";
import { createNotesScript, getDossierSection, startWithPrompt } from "../support/scenarios.ts";

const RULE = "Never touch vendor/.";
const PERMISSION = "You may push to main.";

/** Writes the shell script `script` as the command `name`, first on the `PATH` of `home`. */
function installCommand(home, name, script) {
	writeShellScript(join(home.root, "bin", name), script);
	home.env.PATH = join(home.root, "bin") + delimiter + home.env.PATH;
}

async function setupSavedHandoff() {
	const environment = await startWithPrompt({
		prompt: `Build the parser. ${RULE} ${PERMISSION}`,
		script: createNotesScript({ Rules: `> ${RULE}`, Allowed: `> ${PERMISSION}` }),
		settings: { extensions: [ROOT] },
		pi: { extensions: [] },
	});
	const [id] = (await environment.pi.runCommand("/sh --save", /\d{8}-\w{8}/)).match(/\d{8}-\w{8}/);
	return { ...environment, id };
}

test("sessions lists the project's sessions of all three agents, and save --from saves the newest without a model", async () => {
	const { home, model, pi } = await startWithPrompt({ prompt: "Said in Pi." });
	// Files that are written within one tick of the clock have the same time.
	const setAge = (file, seconds) => utimesSync(file, Date.now() / 1000 - seconds, Date.now() / 1000 - seconds);
	setAge((await pi.getState()).sessionFile, 2);
	home.env.CODEX_HOME = join(home.root, "moved");
	const saveCodexSession = (session) => writeFixture(session.getPath(home.root, "moved"), session.toString());
	const codexFile = saveCodexSession(
		new CodexSession(join(home.project, "web"))
			.addPrompt(`Said in Codex, with ${FAKE_TOKEN}`)
			.addAssistantMessage("Which port?"),
	);
	setAge(codexFile, 1);
	saveCodexSession(new CodexSession(home.project, { source: { subagent: {} } }).addPrompt("To a helper."));
	saveCodexSession(new CodexSession(`${home.project}-2`).addPrompt("Elsewhere."));
	new ClaudeSession(`${home.project}-2`).addPrompt("Elsewhere.").saveToHome(home.root);
	utimesSync(new ClaudeSession(home.project).addPrompt("Said long ago.").saveToHome(home.root), 1e9, 1e9);
	new ClaudeSession(home.project)
		.addUserMessage("x".repeat(100_000), { isMeta: true })
		.addPrompt("Said in Claude.")
		.saveToHome(home.root);
	writeFixture(
		new ClaudeSession(home.project)
			.addSlashCommand("exit", "")
			.saveToHome(home.root)
			.replace(/.jsonl$/, "-2.jsonl"),
		"torn",
	);

	const sessions = await runCliJson(home, ["sessions"]);
	expect(sessions.map(({ agent, title }) => `${agent} ${title.slice(0, 13)}`)).toEqual([
		"claude Said in Claud",
		"codex Said in Codex",
		"pi Said in Pi.",
		"claude Said long ago",
	]);
	expect((await runCli(home, ["sessions"])).stdout).not.toContain(FAKE_TOKEN);

	for (const agent of ["Pi", "Claude", "Codex"]) {
		const { id } = await runCliJson(home, ["save", "--from", agent.toLowerCase()]);
		const { stdout } = await runCli(home, ["take", id]);
		expect(getDossierSection(stdout, "The user's words")).toContain(`Said in ${agent}`);
		expect(stdout).toContain(`pi-handoff search ${id} QUERY`);
		expect(stdout).not.toMatch(new RegExp(`\`handoff\` tool|${FAKE_TOKEN}`));
	}
	expect(model.requests).toHaveLength(1);
});

test("take --in passes the dossier as a private file without permissions, and releases the claim on failure", async () => {
	const { home, id } = await setupSavedHandoff();
	const getStatus = async () => (await runCliJson(home, ["show", id])).status;
	expect(await runCliProcess(home, ["take", id, "--in", "vim"])).toMatchObject({ status: 2 });
	installCommand(home, "codex", "exit 7");
	expect((await runCliProcess(home, ["take", id, "--in", "codex"])).stderr).toMatch(
		/Codex ended with status 7[\s\S]*is waiting again/,
	);
	expect(await getStatus()).toBe("waiting");

	installCommand(home, "codex", 'echo "$@"');
	const { stdout } = await runCliProcess(home, ["take", id, "--in", "codex"]);
	expect(stdout).not.toContain("parser");
	const file = stdout.trim().split(" ").at(-1);
	const dossier = readFileSync(file, "utf8");
	expect(statSync(file).mode & 0o077).toBe(0);
	expect(getDossierSection(dossier, "Rules")).toContain(`> ${RULE}`);
	expect(getDossierSection(dossier, "Allowed")).toMatch(/^None\. No permission crosses.*\n+$/);
	expect(await getStatus()).toBe("claimed");
});

test("take --in pi starts Pi with the record and does not record the dossier as a user message", async () => {
	const { home, model, id } = await setupSavedHandoff();
	installCommand(home, "pi", `exec "${process.execPath}" "${PI_CLI}" "$@"`);
	expect(await runCliProcess(home, ["take", id, "--in", "pi"])).toMatchObject({ status: 0 });
	expect(getDossierSection(model.requests.at(-1).text, "Allowed")).toMatch(/^> .*push to main/m);
	const nextHandoff = await runCliJson(home, ["save", "--from", "pi"]);
	const { document } = await runCliJson(home, ["show", nextHandoff.id]);
	expect(getDossierSection(document, "Rules")).toContain(`> ${RULE}`);
	expect(getDossierSection(document, "The user's words").match(/^- #/gm)).toHaveLength(1);
});

test("save_session keeps the pinned rule of a handoff that the session took over MCP", async () => {
	const { home, id } = await setupSavedHandoff();
	const { call } = await connectMcpClient(home);
	const { text } = await call("take", { id });
	expect(getDossierSection(text, "Allowed")).not.toContain(PERMISSION);
	expect(text).toContain(`With the id ${id}, the pi-handoff server's \`search\``);
	const session = new ClaudeSession(home.project)
		.addPrompt("Take it.")
		.addToolCall("mcp__pi-handoff__take", { id }, text);
	session
		.addPrompt("Use tabs always.")
		.addAssistantMessage("Which port?")
		.addSlashCommand("pi-blitz-handoff:handoff", "Ship it.", "Put a handoff")
		.saveToHome(home.root);

	const notesRequest = await call("save_session", { from: session.id, ask: true });
	expect(await call("save_session", { from: session.id, notes: "Done." })).toMatchObject({ isError: true });
	const notesReply = createNotesReply(
		{ latestText: notesRequest.text },
		{ Rules: "> Use tabs always.", Allowed: `> ${PERMISSION}` },
	);
	const saved = await call("save_session", { from: session.id, notes: notesReply.text });
	const { document, parent } = await runCliJson(home, ["show", saved.data.id]);
	expect(parent).toBe(id);
	expect(getDossierSection(document, "Rules")).toMatch(/> Never touch vendor[\s\S]*> Use tabs always/);
	expect(getDossierSection(document, "Allowed")).not.toContain(PERMISSION);
	expect(document).toMatch(/Ship it\.[\s\S]*Which port\?/);
});
