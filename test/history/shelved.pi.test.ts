import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { connectMcpClient, createDocument, FAKE_TOKEN, saveDocument } from "../shelf/support.ts";
import { runCli, runCliJson } from "../support/cli.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { openStoredSession } from "../support/history-tool.ts";
import { PIXEL_IMAGE } from "../support/pixel.ts";
import { parseHits } from "./support.ts";

it("the CLI and the MCP server search and read the sessions of a shelved handoff", async () => {
	const environment = await createTestEnvironment();
	const { home } = environment;
	const log = Array.from({ length: 4000 }, (_, index) =>
		index === 2000 ? `quokka failed with ${FAKE_TOKEN}` : `row ${index} ok`,
	);
	const imageEntry = { id: "picture" };
	const pi = openStoredSession(environment, (session) => {
		session.addUserMessage("Build it.").addToolCall("bash", { command: "make" }, log.join("\n"));
		const entry = Object.assign(session.addToolCall("read", { path: "shot.png" }, "").entries.at(-1), imageEntry);
		entry.message.content = [PIXEL_IMAGE];
		session.addAssistantMessage("It fails.");
	});
	await pi.handOff("/sh --now");
	await pi.promptAndWait("Ask the wombat.");
	await pi.runCommand("/sh --save --now", /Saved handoff/);
	await pi.promptAndWait("Then drop the wombat.");
	const [{ id }] = await runCliJson(home, ["list"]);
	const getCliOutput = async (...args) => (await runCli(home, args)).stdout;

	const searchOutput = await getCliOutput("search", id, "quokka");
	expect(searchOutput).toContain(
		`in the 2 sessions behind this handoff. For a whole entry, run \`pi-handoff read ${id} ENTRY\`.`,
	);
	const [hit] = parseHits(searchOutput);
	expect(hit).toMatchObject({
		location: expect.stringMatching(/1 of 2$/),
		excerpt: expect.stringContaining("[masked]"),
	});
	const readOutput = await getCliOutput("read", id, hit.id);
	expect(readOutput).toContain("quokka failed with [masked]\nrow 2001 ok");
	const nextPageCommand = /For more, run `pi-handoff (.*)`/.exec(readOutput)[1];
	expect(await getCliOutput(...nextPageCommand.split(" "))).toContain("page 4 of 4");
	expect((await getCliOutput("read", id, "words")).match(/- #.*/g)).toEqual([
		"- #1 Build it.",
		expect.stringContaining("Ask the wombat."),
	]);
	expect(parseHits(await getCliOutput("search", id, "drop"))[0].location).toContain("not handed off");

	expect(await getCliOutput("read", id, imageEntry.id)).toContain("It has 1 picture. With --pictures FOLDER");
	const path = /Picture: (.*)/.exec(
		await getCliOutput("read", id, imageEntry.id, "--pictures", join(home.root, "shots")),
	)[1];
	expect(readFileSync(path, "base64")).toBe(PIXEL_IMAGE.data);
	expect(await runCli(home, ["read", id, "words", "--page", "x"])).toMatchObject({ status: 2 });
	expect(await runCli(home, ["read", id, "nope"])).toMatchObject({
		status: 1,
		stderr: expect.stringContaining('no id "nope"'),
	});

	const { client, call } = await connectMcpClient(home);
	const [{ id: entry }] = parseHits((await call("search", { id, query: "quokka" })).text);
	const { text, data } = await call("read", { id, entry });
	expect(text).toContain("quokka failed with [masked]");
	expect(data.text).toContain(`For more, call \`read\` with id "${id}", entry "${entry}", page 4.`);
	expect((await client.callTool({ name: "read", arguments: { id, entry: imageEntry.id } })).content[1]).toEqual(
		PIXEL_IMAGE,
	);

	rmSync(join(home.root, "stored.jsonl"));
	expect((await call("search", { id, query: "wombat" })).text).toMatch(/Session 1 is left out.*Ask the wombat/s);
	const laterId = await saveDocument(home, createDocument(), "--parent", id);
	expect((await runCli(home, ["search", laterId, "quokka"])).stderr).toContain(
		`it was saved as a document, without a session. It continues handoff ${id}, which has one.`,
	);
});
