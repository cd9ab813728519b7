import { describe, expect, test } from "vitest";
import { createTestHome } from "../shelf/support.ts";
import { ClaudeSession } from "../support/agent-transcripts.ts";
import { runCli } from "../support/cli.ts";

describe("Claude Code plugin hook", () => {
	const createHookRunner = (home, session) => {
		const baseInput = { session_id: session.id, transcript_path: session.saveToHome(home.root), cwd: home.project };
		const runHook = (fields) => runCli(home, ["hook"], { input: JSON.stringify({ ...baseInput, ...fields }) });
		return {
			runPreCompact: (custom_instructions, fields) =>
				runHook({ hook_event_name: "PreCompact", custom_instructions, ...fields }),
			runSessionStart: async () => (await runHook({ hook_event_name: "SessionStart", source: "compact" })).stdout,
		};
	};

	test("returns each session's own dossier once and ignores other compactions", async () => {
		const home = createTestHome();
		const [firstHooks, secondHooks] = ["One", "Two"].map((name) =>
			createHookRunner(home, new ClaudeSession(home.project).addPrompt(`Words of ${name}.`)),
		);
		const silentResult = { status: 0, stdout: "", stderr: "" };
		expect(
			await Promise.all([
				firstHooks.runPreCompact(" Handoff: Goal one"),
				secondHooks.runPreCompact("handoff:Goal two"),
			]),
		).toEqual([silentResult, silentResult]);
		const hookOutput = await firstHooks.runSessionStart();
		expect(hookOutput).toMatch(/"proceed"[\s\S]*Goal one[\s\S]*Words of One/);
		expect(hookOutput).not.toMatch(/Two|`handoff` tool/);
		expect(await firstHooks.runSessionStart()).toBe("");
		// Simulates a cancelled compaction in the second session: PreCompact runs again without a SessionStart.
		expect(await secondHooks.runPreCompact("keep the handoff: notes")).toEqual(silentResult);
		expect(await secondHooks.runSessionStart()).toBe("");
	});

	test("stays within the output limit and exits with 0 on errors", async () => {
		const home = createTestHome();
		const session = new ClaudeSession(home.project).addPrompt("The first request.");
		for (let step = 0; step < 200; step++)
			session.addPrompt(`Step ${step}: ${"more words ".repeat(40)}`).addToolCall("Bash", { command: `make ${step}` });
		const hooks = createHookRunner(home, session);
		for (const goal of ["Ship it.", "Ship it. ".repeat(2000)]) {
			await hooks.runPreCompact(`handoff:${goal}`);
			const hookOutput = await hooks.runSessionStart();
			expect(hookOutput.length).toBeLessThan(10_000);
			expect(hookOutput).toMatch(
				goal.length < 100 ? /Ship it[\s\S]*The first request[\s\S]*Step 199/ : /read the whole handoff in/,
			);
		}
		await hooks.runPreCompact("handoff:Ship it.", { transcript_path: "/nowhere" });
		expect(await hooks.runSessionStart()).toMatch(/no record could be made.*no such file[\s\S]*Ship it/);
		for (const input of ["{", '{"session_id":"../x"}'])
			expect(await runCli(home, ["hook"], { input })).toMatchObject({ status: 0, stdout: "" });
	});
});
