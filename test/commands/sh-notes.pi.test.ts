import { appendFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTestEnvironment } from "../support/environment.ts";
import { createGate } from "../support/gate.ts";
import { writeFixture } from "../support/home.ts";
import { hasTmux, openTerminal } from "../support/terminal.ts";

/** Pins a rule and selects "add to AGENTS.md" for it over RPC. `confirm` answers each confirmation. */
async function copyRule({ launchPi }, { cwd, confirm = () => true } = {}) {
	const choices = ["1. Rule 1: Use tabs. (pinned rule)", "add to AGENTS.md"];
	const answer = ({ method }) =>
		method === "confirm" ? { confirmed: confirm() } : choices.length > 0 ? { value: choices.shift() } : undefined;
	const pi = launchPi({ cwd, answer });
	await pi.runCommand("/sh-rules add Use tabs.");
	const notice = await pi.runCommand("/sh-notes");
	return { notice, confirmations: pi.getDialogs().filter(({ method }) => method === "confirm") };
}

test("a rule goes to the file that Pi loads, here a CLAUDE.md in a parent directory", async () => {
	const environment = await createTestEnvironment();
	const { project } = environment.home;
	const path = writeFixture(join(project, "CLAUDE.md"), "- Be brief.\n");
	mkdirSync(join(project, "src"));
	const { notice, confirmations } = await copyRule(environment, { cwd: join(project, "src") });
	expect(confirmations).toMatchObject([
		{ title: "Add this rule to CLAUDE.md?", message: `${path}\n\n  - Be brief.\n+ - Use tabs.` },
	]);
	expect(notice).toContain(`Added the rule to ${path}.`);
	expect(readFileSync(path, "utf8")).toBe("- Be brief.\n- Use tabs.\n");
	expect((await copyRule(environment)).notice).toContain("already has this rule");
});

test("files that apply to other projects are left alone, and nothing is written without a confirmation", async () => {
	const environment = await createTestEnvironment();
	const { project, root, agentDir } = environment.home;
	const sharedFiles = [root, agentDir].map((directory) => writeFixture(join(directory, "AGENTS.md"), "Shared.\n"));
	await copyRule(environment, { confirm: () => false });
	expect(existsSync(join(project, "AGENTS.md"))).toBe(false);
	await copyRule(environment);
	expect(readFileSync(join(project, "AGENTS.md"), "utf8")).toBe("- Use tabs.\n");
	expect(sharedFiles.map((path) => readFileSync(path, "utf8"))).toEqual(["Shared.\n", "Shared.\n"]);
});

test("a file that changed while the dialog was open is shown again", async () => {
	const environment = await createTestEnvironment();
	const path = writeFixture(join(environment.home.project, "AGENTS.md"), "- One.\n");
	const concurrentWrites = ["- Two."];
	const confirm = () => {
		appendFileSync(path, concurrentWrites.shift() ?? "");
		return true;
	};
	const { confirmations } = await copyRule(environment, { confirm });
	expect(confirmations.map(({ title }) => title.startsWith("The file changed"))).toEqual([false, true]);
	expect(readFileSync(path, "utf8")).toBe("- One.\n- Two.\n- Use tabs.\n");
});

test.skipIf(!hasTmux)("/sh-notes in a terminal filters, edits, drops and unpins, and the agent is told", async () => {
	const { home, model } = await createTestEnvironment();
	const terminal = await openTerminal(home, { columns: 80, rows: 30 });
	const submitAndWait = (line, pattern) => {
		terminal.submitInput(line);
		return terminal.waitForScreen(pattern);
	};
	const pressAndWait = (keys, pattern) => {
		terminal.press(...keys);
		return terminal.waitForScreen(pattern);
	};
	await submitAndWait("/sh-notes", /no numbered notes yet/);
	await submitAndWait("/sh-rules add Use tabs.", /Pinned: Use tabs/);
	await submitAndWait("/sh-notes add The port is 8080", /Saved F1/);
	await submitAndWait("/sh-notes", /→ Rule 1: Use tabs\.[\s\S]*F1: The port[\s\S]*ctrl\+d unpin {2}ctrl\+s add to/);
	await pressAndWait(["port", "Enter"], /Edit note F1/);
	await pressAndWait(["1", "Enter"], /> port[\s\S]*→ F1: The port is 80801/);
	await pressAndWait(["C-d"], /Drop note F1\?/);
	await pressAndWait(["Enter"], /Nothing matches the filter/);
	await pressAndWait(["C-u", "C-s"], /Create AGENTS\.md with this rule\?[\s\S]*\+ - Use tabs\./);
	await pressAndWait(["Enter"], /Added the rule[\s\S]*→ Rule 1/);
	await pressAndWait(["C-d"], /Unpin rule 1\?/);
	await pressAndWait(["Enter"], /no numbered notes yet/);
	terminal.submitInput("Go on.");
	expect(JSON.stringify(await model.waitForRequest(() => true))).toMatch(
		/80801.*dropped the numbered note F1.*unpinned/,
	);
});

test.skipIf(!hasTmux)("a handoff closes an open list, and Pi accepts prompts afterwards", async () => {
	const gate = createGate();
	// With another writer, Pi is idle, and then waits for each command to return before it reads the next prompt.
	const script = (request) => (request.isNotesRequest ? gate.waitUntilOpen().then(() => undefined) : undefined);
	const { home, model } = await createTestEnvironment({ script, config: { writerModel: "scripted/other" } });
	const terminal = await openTerminal(home);
	terminal.submitInput("Build the parser.");
	await terminal.waitForScreen(/^ ok *$/m);
	terminal.submitInput("/sh-notes add The port is 8080.");
	await terminal.waitForScreen(/Saved F1/);
	terminal.submitInput("/sh");
	await gate.reached;
	terminal.submitInput("/sh-notes");
	await terminal.waitForScreen(/Type to filter/);
	gate.open();
	await terminal.waitForScreen(/Handed off/);
	terminal.submitInput("Go on.");
	await model.waitForRequest(({ latestText }) => latestText.includes("Go on."));
});
