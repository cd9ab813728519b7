import { execFileSync } from "node:child_process";
import { appendFileSync, cpSync, globSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ID_PATTERN } from "../shelf/support.ts";
import { runCliJson } from "../support/cli.ts";
import { ROOT, writeFixture } from "../support/home.ts";
import { createNotesReply } from "../support/model.ts";
import { getDossierSection } from "../support/scenarios.ts";
import { createAgentEnvironment, createToolReply } from "./support.ts";

const TOOL_PREFIX = "mcp__plugin_pi-blitz-handoff_pi-handoff__";
const REPOSITORY_URL = "https://git.example/pi-blitz-handoff.git";

const getNpmSetting = (name) => execFileSync("npm", ["config", "get", name], { encoding: "utf8" }).trim();

/** Installs the plugin from a git URL. No registry is reachable, so npm uses the cache that `npm ci` has filled. */
async function setupPlugin() {
	const environment = await createAgentEnvironment();
	const { home, runProgram } = environment;
	const repository = join(home.root, "repository");
	const files = execFileSync("git", ["ls-files", "-z", "-co", "--exclude-standard", ":!test", ":!node_modules"], {
		cwd: ROOT,
	});
	for (const path of files.toString().split("\0").filter(Boolean))
		cpSync(join(ROOT, path), join(repository, path), { recursive: true, verbatimSymlinks: true });
	execFileSync("sh", ["-c", "git init -q && git add -A && git commit -qm Release"], { cwd: repository, env: home.env });
	appendFileSync(join(home.root, ".gitconfig"), `[url "file://${repository}"]\ninsteadOf = ${REPOSITORY_URL}\n`);
	const npmSettings = ["cache", "registry"].map((name) => `${name}=${getNpmSetting(name)}`);
	writeFixture(join(home.root, ".npmrc"), [...npmSettings, "offline=true"].join("\n"));
	expect(await runProgram("claude", "plugin", "marketplace", "add", REPOSITORY_URL)).toMatchObject({ status: 0 });
	const { output } = await runProgram("claude", "plugin", "install", "pi-blitz-handoff@pi-blitz-handoff");
	expect(output).toMatch(/Successfully installed plugin: \S+ \(scope: user\)\s*$/);
	return environment;
}

test("the installed plugin takes less than 40 MB and runs", async () => {
	const { home, runProgram } = await setupPlugin();
	const [directory] = globSync(join(home.root, ".claude/plugins/cache/*/*/*"));
	expect(Number.parseInt((await runProgram("du", "-sk", directory)).output, 10) * 1024).toBeLessThan(40_000_000);
	expect((await runProgram("node", join(directory, "bin/pi-handoff.js"), "list")).status).toBe(0);
});

test("the Claude Code plugin injects a dossier after /compact handoff: and ignores any other /compact", async () => {
	const { model, runProgram } = await setupPlugin();
	const sendPrompt = async (prompt) => {
		const startIndex = model.requests.length;
		await runProgram("claude", "-p", "-c", prompt);
		return model.requests.slice(startIndex);
	};
	await runProgram("claude", "-p", `Build the parser. Never touch vendor/. ${"Mind the details. ".repeat(1500)}`);
	const plainCompactRequests = await sendPrompt("/compact keep it short");
	expect((await sendPrompt("Write the lexer."))[0].text).not.toContain("# Handoff");

	expect(await sendPrompt("/compact handoff:Ship the lexer.")).toHaveLength(plainCompactRequests.length);
	const [{ text }] = await sendPrompt("proceed");
	expect(text).toMatch(/say "proceed"[\s\S]*Ship the lexer\./);
	expect(getDossierSection(text, "The user's words")).toMatch(/Never touch vendor[\s\S]*Write the lexer/);
	expect(text).toContain("## Open questions");
});

test("the plugin's /handoff saves the session with its rule pinned, and its /takeover claims the handoff", async () => {
	const { home, model, runProgram, queueReplies } = await setupPlugin();
	queueReplies({ text: "Which port?" });
	await runProgram("claude", "-p", "Build the parser. Never touch vendor/.");
	const getSessionId = ({ text }) => /from: "([\w-]+)"/.exec(text)[1];
	queueReplies(
		(request) => createToolReply(`${TOOL_PREFIX}save_session`, { from: getSessionId(request), ask: true }),
		(request) => {
			const notesReply = createNotesReply(
				{ latestText: request.latestText.replaceAll("\\n", "\n") },
				{ Rules: "> Never touch vendor/." },
			);
			return createToolReply(`${TOOL_PREFIX}save_session`, { from: getSessionId(request), notes: notesReply.text });
		},
	);
	await runProgram("claude", "-p", "-c", "/handoff Ship it.");
	const [{ id }] = await runCliJson(home, ["list"]);
	expect(id).toMatch(ID_PATTERN);

	queueReplies(createToolReply(`${TOOL_PREFIX}take`, { id }));
	await runProgram("claude", "-p", `/takeover ${id}`);
	expect(model.requests.at(-1).latestText).toMatch(/Ship it\.[\s\S]*> Never touch vendor[\s\S]*Which port\?/);
	const { document } = await runCliJson(home, ["show", (await runCliJson(home, ["save", "--from", "claude"])).id]);
	expect(getDossierSection(document, "Rules")).toContain("> Never touch vendor/.");
});

test("the plugin's /takeover codex has Claude write notes from the transcript, and pins the rule", async () => {
	const { model, runProgram, queueReplies } = await setupPlugin();
	queueReplies({ text: "The wombat table is the cause." });
	await runProgram("codex", "exec", "Build the parser. Never touch vendor/.");
	let notesRequest = "";
	queueReplies(
		({ text }) => createToolReply(`${TOOL_PREFIX}save_session`, { from: "codex", ask: text.includes("`ask: true`") }),
		({ latestText }) => {
			notesRequest = latestText.replaceAll("\\n", "\n");
			const answers = { Rules: "> Never touch vendor/.", Findings: "- The table is the cause." };
			const { text } = createNotesReply({ latestText: notesRequest }, answers);
			return createToolReply(`${TOOL_PREFIX}save_session`, { from: "codex", notes: text });
		},
		({ latestText }) => createToolReply(`${TOOL_PREFIX}take`, { id: ID_PATTERN.exec(latestText)?.[0] }),
	);
	await runProgram("claude", "-p", "/takeover codex");
	expect(notesRequest).toMatch(/<handoff-transcript>[\s\S]*wombat[\s\S]*<handoff-request>/);
	expect(model.requests.at(-1).latestText).toMatch(/> Never touch vendor[\s\S]*F1: The table is the cause/);
});
