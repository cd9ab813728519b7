// Tests that the frozen snapshots, send attempts and unconfirmed replies remain readable.

import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli, runCliJson } from "../../support/cli.ts";
import { writeFixture } from "../../support/home.ts";
import { readProjectFile } from "../support.ts";
import { restoreFixture } from "./support.ts";

test("a stored snapshot is sent completely, and stored attempts and withheld files are read", async () => {
	const { ids, packs, sender, recipient } = restoreFixture("snapshots-1");
	for (const [name, content] of Object.entries(packs))
		writeFixture(join(sender.dataDirectory, "shelf", name), Buffer.from(content, "base64"));
	expect(await runCliJson(sender, ["show", ids.unconfirmed])).toMatchObject({ status: "unconfirmed" });
	expect(await runCliJson(recipient, ["show", ids.sent])).toMatchObject({ withheld: ["test.env"] });
	expect((await runCli(sender, ["reply", ids.sent, "Ready?", "--yes"])).stdout).toContain("already has this reply");

	for (const home of [sender, recipient]) home.git("update-ref", "refs/remotes/origin/main", "HEAD");
	await runCliJson(sender, ["send", ids.saved, "@reviewer", "--yes"]);
	await runCliJson(recipient, ["take", ids.saved, "--yes"]);
	expect(recipient.git("show", "HEAD:upload.js")).toBe("committed");
	expect(readProjectFile(recipient, "retry.js")).toBe("uncommitted\n");
});
