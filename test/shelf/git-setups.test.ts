import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { runCli, runCliJson } from "../support/cli.ts";
import { createTeam, sendToReviewer, writeShellScript } from "./support.ts";

test("an executable named git in the repository is never run", async () => {
	const { sender } = createTeam();
	writeShellScript(join(sender.project, "git"), `touch ${sender.root}/ran`);
	// A "." in PATH simulates Windows, which searches the working directory first.
	sender.env.PATH = `.${delimiter}${sender.env.PATH}`;
	const id = await sendToReviewer(sender);
	expect((await runCliJson(sender, ["show", id])).to).toBe("reviewer@example.com");
	expect((await runCli(sender, ["list"])).status).toBe(0);
	expect(existsSync(join(sender.root, "ran"))).toBe(false);
});
