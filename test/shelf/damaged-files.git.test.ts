// Tests that a damaged side file neither hides its handoff's document nor weakens a protection.

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startTestDashboard } from "../dashboard/support.ts";
import { getCliError, runCli, runCliJson } from "../support/cli.ts";
import { writeFixture } from "../support/home.ts";
import { createSeededRandom } from "../support/random.ts";
import {
	connectMcpClient,
	createDocument,
	createTeam,
	createTestHome,
	readRemoteObjects,
	saveDocument,
	sendToReviewer,
	truncateShelfFile,
	writeProjectFile,
} from "./support.ts";

const TASK = "Add retries to the uploader.";
const TRUNCATED_RECORD = '{"version":1,"chain":["/home/ada/sess';

test("show, take and release work with a damaged record, and grant no permission", async () => {
	const home = createTestHome();
	const id = await saveDocument(home, `${createDocument()}\n### Allowed\n> Push to main. (message #1)\n`);
	const path = writeFixture(join(home.dataDirectory, `shelf/records/${id}.json`), TRUNCATED_RECORD);
	for (const command of ["show", "take"]) {
		const { stdout, stderr } = await runCli(home, [command, id]);
		expect(stdout).toContain(TASK);
		expect(stdout).not.toContain("Push to main");
		expect(stderr.split(path)).toHaveLength(2);
	}
	expect((await runCliJson(home, ["release", id])).status).toBe("waiting");
	expect(await getCliError(home, ["search", id, "retries"])).toContain(path);
});

test("MCP returns the document with a warning that names the damaged file", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	const path = writeFixture(join(home.dataDirectory, `shelf/records/${id}.json`), "");
	const { call } = await connectMcpClient(home);
	for (const tool of ["show", "take"]) {
		const { text, data } = await call(tool, { id });
		expect(text).toContain(TASK);
		expect(text).toContain(path);
		expect(data.warnings).toEqual([expect.stringContaining(path)]);
	}
});

test("the REST API returns the document with a warning for each damaged file", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	const paths = [`events/${id}.1.json`, `records/${id}.json`].map((name) =>
		writeFixture(join(home.dataDirectory, "shelf", name), ""),
	);
	const { callApi } = await startTestDashboard(home);
	expect(await callApi(`handoffs/${id}`)).toMatchObject({
		body: { document: createDocument(), warnings: paths.map((path) => expect.stringContaining(path)) },
	});
});

test.each(["records", "secrets"])("nothing is sent while a file in %s is damaged", async (directory) => {
	const { sender, remote } = createTeam();
	const id = await saveDocument(sender, createDocument("Log in with DB_PASSWORD=Tr0ub4dor-x9"));
	writeProjectFile(sender, "upload.js", "connect('Tr0ub4dor-x9')\n");
	const path = writeFixture(join(sender.dataDirectory, `shelf/${directory}/${id}.json`), TRUNCATED_RECORD);
	const error = await getCliError(sender, ["send", id, "@reviewer", "--yes"]);
	expect(error).toContain(path);
	expect(error).toContain("Nothing was sent");
	expect(readRemoteObjects(remote)).toBe("");
	const { status, stderr } = await runCli(sender, ["done", id, "--note", "Finished."]);
	expect([status, stderr]).toEqual([0, expect.stringContaining(path)]);
});

test.each(["take", "done"])("a handoff whose %s event is damaged does not look free", async (command) => {
	const home = createTestHome();
	const id = await saveDocument(home);
	await runCliJson(home, [command, id]);
	const path = truncateShelfFile(home, `events/${id}.1.json`);
	const listing = await runCli(home, ["list", "--json"]);
	expect([JSON.parse(listing.stdout), listing.stderr]).toEqual([[], expect.stringContaining(path)]);
	expect(await getCliError(home, ["take"])).toContain(path);
	const shown = await runCli(home, ["show", id, "--json"]);
	expect(JSON.parse(shown.stdout)).toMatchObject({ status: "claimed", document: createDocument() });
	expect(shown.stderr).toContain(path);
	expect((await runCliJson(home, ["release", id])).status).toBe("waiting");
	expect(await runCliJson(home, ["list"])).toMatchObject([{ id }]);
});

test("a handoff with a damaged event can be taken once by its id, with a warning", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	const path = writeFixture(join(home.dataDirectory, `shelf/events/${id}.1.json`), "");
	const { stdout, stderr } = await runCli(home, ["take", id]);
	expect([stdout, stderr]).toEqual([createDocument(), expect.stringMatching(`${path}.*claimed or closed`)]);
	expect(await getCliError(home, ["take", id])).toContain("already claimed by Test User");
});

test("a damaged event overrides neither an earlier claim nor a later event", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	await runCliJson(home, ["take", id]);
	await runCliJson(home, ["reply", id, "Halfway."]);
	truncateShelfFile(home, `events/${id}.2.json`);
	expect(await getCliError(home, ["take", id])).toContain("already claimed by Test User");
	await runCliJson(home, ["done", id]);
	expect((await runCliJson(home, ["show", id])).status).toBe("done");
	expect((await runCli(home, ["list"])).stderr).toBe("");
	await runCliJson(home, ["rm", id]);
});

test("the team's copy decides if the event of the send is damaged", async () => {
	const { sender, recipient } = createTeam();
	const id = await sendToReviewer(sender);
	await runCliJson(recipient, ["take", id, "--yes"]);
	truncateShelfFile(sender, `events/${id}.1.json`);
	expect(await getCliError(sender, ["take", id, "--yes"])).toContain("already claimed by Reviewer");
	expect(await runCliJson(sender, ["list", "--all"])).toMatchObject([{ id, to: "reviewer@example.com" }]);
});

test("an event file of a later format is refused, not treated as damaged", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	writeFixture(join(home.dataDirectory, `shelf/events/${id}.1.json`), { version: 2 });
	expect(await getCliError(home, ["take", id])).toContain("update pi-blitz-handoff");
});

test("a handoff with damaged metadata can be shown, taken, closed and deleted by its id", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	const path = truncateShelfFile(home, `handoffs/${id}.json`);
	expect((await runCli(home, ["list"])).stderr).toContain(`pi-handoff show ${id}`);
	for (const command of ["show", "take"])
		expect(await runCli(home, [command, id])).toMatchObject({
			stdout: expect.stringContaining(TASK),
			stderr: expect.stringContaining(path),
		});
	expect(await getCliError(home, ["take", id])).toContain("already claimed");
	await runCliJson(home, ["done", id]);
	await runCliJson(home, ["rm", id]);
	expect(existsSync(path)).toBe(false);
});

test("the index does not cache a damaged event, so restoring the file restores the status", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	await runCliJson(home, ["done", id]);
	const metadata = readFileSync(join(home.dataDirectory, `shelf/handoffs/${id}.json`));
	for (let index = 0; index < 500; index++)
		writeFixture(join(home.dataDirectory, `shelf/handoffs/20200101-${`${index}`.padStart(8, "0")}.json`), metadata);
	const content = readFileSync(join(home.dataDirectory, `shelf/events/${id}.1.json`));
	const path = truncateShelfFile(home, `events/${id}.1.json`);
	for (const _ of ["writes the index", "reads it"]) expect((await runCli(home, ["list"])).stderr).toContain(path);
	expect(existsSync(join(home.dataDirectory, "shelf/index.json"))).toBe(true);
	writeFileSync(path, content);
	expect((await runCliJson(home, ["list", "--all"])).find((handoff) => handoff.id === id).status).toBe("done");
});

test("show prints the document wherever a side file is truncated or overwritten with zeros", async () => {
	const home = createTestHome();
	const id = await saveDocument(home, createDocument("Log in with DB_PASSWORD=Tr0ub4dor-x9"));
	await runCliJson(home, ["take", id]);
	const random = createSeededRandom(22);
	for (const name of [`handoffs/${id}.json`, `events/${id}.1.json`, `secrets/${id}.json`]) {
		const path = join(home.dataDirectory, "shelf", name);
		const content = readFileSync(path);
		for (let round = 0; round < 10; round++) {
			const offset = random.nextInt(content.length);
			writeFileSync(path, round % 2 ? content.subarray(0, offset) : Buffer.from(content).fill(0, offset));
			const { status, document } = await runCliJson(home, ["show", id]);
			expect([status, document], `${name} at ${offset}`).toEqual(["claimed", expect.stringContaining("Log in")]);
		}
		writeFileSync(path, content);
	}
});
