// Tests `npm run bench -- --model` with the scripted model in place of a real one.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { generateSession } from "../../bench/support/sessions.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { ROOT, writeFixture } from "../support/home.ts";

test("bench --model sends no request without --yes, and with it reports the server's token counts", async () => {
	const { home, model } = await createTestEnvironment({ api: "openai-completions" });
	const file = writeFixture(join(home.root, "mine.jsonl"), String(generateSession(1, { characters: 300_000 })));
	const runBenchmark = (...args) =>
		promisify(execFile)(
			process.execPath,
			[join(ROOT, "bench/compare/run.ts"), "--model", "scripted/main", ...args, file],
			{
				env: home.env,
			},
		);
	await expect(runBenchmark()).rejects.toThrow("Nothing was spent");
	expect(model.requests).toEqual([]);

	const { stdout } = await runBenchmark("--yes");
	const getHandoffValue = (row) => Number(stdout.match(new RegExp(`${row}\\W+\\d+\\W+(\\d+)`))[1]);
	const [notesRequest, firstReply] = model.requests.slice(-2);
	expect(notesRequest.cacheRead).toBeGreaterThan(40_000);
	expect(getHandoffValue("switch: cached input tokens")).toBe(notesRequest.cacheRead);
	expect(getHandoffValue("first reply: uncached input tokens")).toBe(firstReply.uncached);
});
