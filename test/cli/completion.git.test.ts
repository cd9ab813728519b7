import { execFileSync, spawnSync } from "node:child_process";
import { delimiter, join } from "node:path";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { completeWords } from "../../src/cli/completion.ts";
import { createProgram } from "../../src/cli/program.ts";
import { createDocument, createTestHome, saveDocument, writeProjectFile, writeShellScript } from "../shelf/support.ts";
import { CLI_PATH, runCli, runCliJson } from "../support/cli.ts";
import { hasTmux } from "../support/terminal.ts";

const listValues = (output) => output.match(/^[^\t\n]+/gm) ?? [];

test.each([
	["re", ["release", "read", "reply"]],
	["_", []],
	["help ta", ["take"]],
	["list --", ["--all", "--json", "--help"]],
	["take --in c", ["claude", "codex"]],
	["take --in pi --yes ", ["id-for-take"]],
	["take id-for-take ", []],
	["save --from ", ["pi", "claude", "codex", ":paths"]],
	["save --title ", []],
	["completion ", ["bash", "zsh", "fish"]],
	["unknown ", []],
])("completeWords completes %j", async (line, expected) => {
	const listHandoffs = async (commandName) => [{ id: `id-for-${commandName}`, title: "Two\nlines" }];
	expect(listValues(await completeWords(createProgram({}), line.split(" "), listHandoffs))).toEqual(expected);
});

test("completeWords returns only candidates that start with the last word", async () => {
	const program = createProgram({});
	const word = fc.oneof(
		fc.constantFrom(...program.commands.map((command) => command.name()), "--in", "-", ""),
		fc.string(),
	);
	await fc.assert(
		fc.asyncProperty(fc.array(word, { minLength: 1, maxLength: 4 }), async (words) => {
			for (const value of listValues(await completeWords(program, words, async () => [])))
				expect(value === ":paths" || value.startsWith(words.at(-1))).toBe(true);
		}),
		{ seed: 7, numRuns: 300 },
	);
});

test("take completes only waiting handoffs, and rm all of the project's", async () => {
	const home = createTestHome();
	const [waitingId, claimedId] = [await saveDocument(home), await saveDocument(home)];
	await runCliJson(home, ["take", claimedId]);
	const completeIds = async (command) => listValues((await runCli(home, ["__complete", "--", command, ""])).stdout);
	expect([await completeIds("take"), await completeIds("rm")]).toEqual([[waitingId], [claimedId, waitingId]]);
});

for (const [shell, flag, setup] of [
	["bash", "--norc", "source <(pi-handoff completion bash)"],
	["zsh", "-f", "autoload -U compinit; compinit -u; source <(pi-handoff completion zsh)"],
	["fish", "--no-config", "pi-handoff completion fish | source"],
]) {
	const isAvailable = hasTmux && spawnSync(shell, ["--version"]).status === 0;
	test.skipIf(!isAvailable)(`Tab completes commands, options, ids and files in ${shell}`, async () => {
		const home = createTestHome();
		const id = await saveDocument(home, createDocument("Fix: $(echo this) 'now'"));
		writeProjectFile(home, "notes.md", "");
		writeShellScript(join(home.root, "bin/pi-handoff"), `exec "${process.execPath}" "${CLI_PATH}" "$@"`);
		const env = { ...home.env, PATH: [join(home.root, "bin"), process.env.PATH].join(delimiter) };
		const runTmux = (...args) =>
			execFileSync("tmux", ["-S", join(home.root, "tmux"), ...args], { env, encoding: "utf8" });
		const pid = runTmux("new-session", "-d", "-P", "-F", "#{pane_pid}", "-c", home.project, shell, flag);
		onTestFinished(() => void process.kill(Number(pid), "SIGKILL"));
		const waitForText = (text) =>
			expect.poll(() => runTmux("capture-pane", "-p", "-J"), { timeout: 30_000 }).toContain(text);
		runTmux("send-keys", `${setup}; printf 'is%s\\n' loaded`, "Enter");
		await waitForText("isloaded");
		for (const [typed, expected] of [
			["sess", "sessions"],
			["take --no-p", "take --no-patch"],
			["take --in cl", "take --in claude"],
			["take ", `take ${id}`],
			["save not", "save notes.md"],
		]) {
			runTmux("send-keys", "C-u", `pi-handoff ${typed}`, "Tab");
			await waitForText(`pi-handoff ${expected}`);
		}
	});
}
