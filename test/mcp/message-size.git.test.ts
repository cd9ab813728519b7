import { expect, test } from "vitest";
import { connectMcpClient, createDocument, createTestHome } from "../shelf/support.ts";
import { runCliProcess } from "../support/cli.ts";

const MEBIBYTE = 1024 * 1024;

test("an 11 MB argument gets a size error, and the server answers the next call", async () => {
	const { call } = await connectMcpClient(createTestHome());
	const text = "word ".repeat((11 * MEBIBYTE) / 5);
	expect(await call("save", { document: createDocument(text) })).toMatchObject({
		isError: true,
		text: expect.stringMatching(/has 115\d{5} bytes, and the limit is 1048576/),
	});
	const { id } = (await call("save", { document: createDocument() })).data;
	expect(await call("reply", { id, text })).toMatchObject({ isError: true, text: expect.stringContaining("too long") });
	expect((await call("list")).data.total).toBe(1);
});

test("a message above the transport's limit stops the server with an error, unlike the end of its input", async () => {
	const home = createTestHome();
	expect(await runCliProcess(home, ["mcp"], { input: "" })).toMatchObject({ status: 0, stderr: "" });
	expect(await runCliProcess(home, ["mcp"], { input: "x".repeat(65 * MEBIBYTE) })).toMatchObject({
		status: 1,
		stderr: expect.stringContaining(`maximum size of ${64 * MEBIBYTE} bytes`),
	});
});
