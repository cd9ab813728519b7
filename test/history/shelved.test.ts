import { expect, it } from "vitest";
import { connectMcpClient, createTeam, saveDocument } from "../shelf/support.ts";
import { runCli, runCliJson } from "../support/cli.ts";

it("search and read report that a teammate's handoff has no history", async () => {
	const { sender, recipient } = createTeam();
	const id = await saveDocument(sender);
	await runCliJson(sender, ["send", id, "@reviewer", "--yes"]);
	const reason = expect.stringContaining(`Handoff ${id} has no history: it came from a teammate`);
	expect(await runCli(recipient, ["search", id, "retries"])).toEqual({ status: 1, stdout: "", stderr: reason });
	const { call } = await connectMcpClient(recipient);
	expect(await call("read", { id, entry: "words" })).toMatchObject({ isError: true, text: reason });
});
