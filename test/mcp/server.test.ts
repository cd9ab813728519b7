import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
	connectMcpClient,
	createDocument,
	createTeam,
	createTestHome,
	FAKE_TOKEN,
	saveDocument,
} from "../shelf/support.ts";
import { runCliJson } from "../support/cli.ts";
import { writeFixture } from "../support/home.ts";

test("the MCP server lists its tools and serves save, list, show and take to the SDK client", async () => {
	const { client, call } = await connectMcpClient(createTestHome());
	expect((await client.listTools()).tools.map(({ name }) => name)).toEqual([
		"save",
		"list",
		"show",
		"take",
		"search",
		"read",
		"send",
		"reply",
		"decline",
		"done",
		"save_session",
	]);
	const { id } = (await call("save", { document: createDocument(`Use ${FAKE_TOKEN}.`), title: "Retries" })).data;
	expect(await call("list")).toMatchObject({ text: expect.stringContaining(id), data: { handoffs: [{ id }] } });
	expect((await call("show", { id })).text).toMatch(/Status: waiting.*Use \[masked\]/s);
	const takes = await Promise.all([call("take", { id }), call("take", { id })]);
	expect(takes.find(({ isError }) => !isError).text).toMatch(/grants no permission.*The third caller/s);
	expect(takes.find(({ isError }) => isError).text).toContain("already claimed by Test User");
	expect((await call("list")).data.handoffs).toEqual([]);
});

test("the MCP server returns an error for invalid calls and keeps running", async () => {
	const home = createTestHome();
	const { call } = await connectMcpClient(home);
	for (const [name, args, message] of [
		["save", { document: "## Journey\nOnly this." }, "Start & intent, Current state, What's left, Open questions"],
		["save", {}, "document"],
		["take", { id: "nothing" }, 'no handoff "nothing"'],
		["list", { cwd: join(home.root, "absent") }, "is not a directory"],
	]) {
		expect(await call(name, args)).toMatchObject({ isError: true, text: expect.stringContaining(message) });
	}
	await call("save", { document: createDocument(), cwd: home.agentDir });
	expect((await call("list")).data.total).toBe(0);
	expect((await call("list", { cwd: home.agentDir })).data.total).toBe(1);
});

test("the MCP take tool requires confirmation for a teammate's handoff and never applies its patch", async () => {
	const { sender, recipient } = createTeam();
	writeFixture(join(sender.project, "upload.js"), "theirs\n");
	const id = await saveDocument(sender);
	await runCliJson(sender, ["send", id, "@reviewer", "--yes"]);
	const { call } = await connectMcpClient(recipient);
	expect(await call("take", { id })).toMatchObject({ isError: true, text: expect.stringContaining("From: Test User") });
	expect((await call("take", { id, confirmed: true })).text).toMatch(/from a teammate.*was not applied/s);
	expect(readFileSync(join(recipient.project, "upload.js"), "utf8")).toBe("one\n");
});
