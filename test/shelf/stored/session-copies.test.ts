import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli, runCliJson } from "../../support/cli.ts";
import { writeFixture } from "../../support/home.ts";
import { createTestHome } from "../support.ts";
import fixture from "./session-copies-1.json" with { type: "json" };

test("a stored copy of a deleted Claude Code session is searched, and is deleted with its handoff", async () => {
	const home = createTestHome();
	for (const [path, content] of Object.entries(fixture.files))
		writeFixture(join(home.dataDirectory, path), content.replaceAll("/home/user", home.root));
	expect((await runCli(home, ["search", fixture.id, "E4711"])).stdout).toMatch(/id 8399e9-3 .*E4711: quota exceeded/s);
	await runCliJson(home, ["done", fixture.id]);
	expect(readdirSync(join(home.dataDirectory, "session-copies"))).toEqual([]);
});
