import { expect, test } from "vitest";
import { commitAll, ID_PATTERN } from "../../shelf/support.ts";
import { runCli, runCliJson } from "../../support/cli.ts";
import { createTestEnvironment } from "../../support/environment.ts";

test("taking a handoff tells the user and the agent that its session continued and what moved in git", async () => {
	const requestTexts = [];
	const { home, launchPi } = await createTestEnvironment({
		script: ({ latestText }) => void requestTexts.push(latestText),
	});
	commitAll(home, { "upload.js": "one\n" });
	const pi = launchPi();
	await pi.promptAndWait("Add retries.");
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --save --now", /^Saved/));
	const unchanged = await runCli(home, ["take", id]);
	expect(unchanged.stdout + unchanged.stderr).not.toContain("out of date");
	await runCliJson(home, ["release", id]);

	await pi.promptAndWait("Forget the retries, and use a queue.");
	home.git("switch", "-c", "queue");
	commitAll(home, { "queue.js": "two\n" });
	const { stdout, stderr } = await runCli(home, ["take", id]);
	for (const output of [stdout, stderr])
		expect(output).toMatch(/session continued: 1 later user message.*\nHEAD moved: from \w+ on main to \w+ on queue/);
	await runCliJson(home, ["release", id]);

	home.git("switch", "main");
	const driftPattern = /out of date.*\nIts session continued: 1 later.*\nNew commits elsewhere: 1 on branch queue/;
	expect(await launchPi().runCommand(`/takeover ${id}`, /^Took/)).toMatch(driftPattern);
	await expect.poll(() => requestTexts.at(-1), { timeout: 60_000 }).toMatch(driftPattern);
	expect(requestTexts.at(-1)).toContain("ask the user");
});
