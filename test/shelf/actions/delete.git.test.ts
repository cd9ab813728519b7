import { readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { deleteHandoff } from "../../../src/shelf/actions/delete.ts";
import { takeHandoff } from "../../../src/shelf/actions/take.ts";
import { LocalStore } from "../../../src/shelf/local-store.ts";
import { getCliError, runCli, runCliJson } from "../../support/cli.ts";
import { writeFixture } from "../../support/home.ts";
import {
	createActor,
	createDocument,
	createTeam,
	createTestHome,
	FAKE_TOKEN,
	saveDocument,
	sendToReviewer,
} from "../support.ts";

/** Returns the files in the data directory whose name or content has `id`, except in the cache of the remote. */
const listFilesOfHandoff = ({ dataDirectory }, id) =>
	readdirSync(dataDirectory, { recursive: true }).filter((name) => {
		const path = join(dataDirectory, name);
		return !name.includes("remotes") && statSync(path).isFile() && (name + readFileSync(path, "utf8")).includes(id);
	});

const createContext = ({ dataDirectory, project: cwd }, { project }) => ({
	...createActor("author"),
	dataDirectory,
	cwd,
	project,
	localStore: new LocalStore(dataDirectory),
	getTeamStore: async () => undefined,
});

test("rm deletes every file of a handoff and its index entry, and keeps other handoffs", async () => {
	const home = createTestHome();
	const [id, otherId] = [await saveDocument(home, createDocument(`Use ${FAKE_TOKEN}.`)), await saveDocument(home)];
	await runCliJson(home, ["reply", id, "A remark."]);
	for (const name of [`shelf/records/${id}.json`, `shelf/patches/${id}.patch`, `taken/${id}.md`])
		writeFixture(join(home.dataDirectory, name), "{}");
	const handoffs = await runCliJson(home, ["list"]);
	writeFixture(join(home.dataDirectory, "shelf/index.json"), { version: 1, handoffs });
	expect((await runCli(home, ["rm", id.slice(9)])).stdout).toBe(`Deleted handoff ${id}: Use [masked].\n`);
	expect(listFilesOfHandoff(home, id)).toEqual([]);
	expect(await runCliJson(home, ["list", "--all"])).toMatchObject([{ id: otherId, status: "waiting" }]);
	expect(await getCliError(home, ["rm", id])).toContain(`There is no handoff ${id}`);
});

test("rm refuses a claimed handoff until it is done", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	await runCliJson(home, ["take", id]);
	expect(await getCliError(home, ["rm", id])).toMatch(/was not deleted: it was claimed by .*pi-handoff done/);
	await runCliJson(home, ["done", id]);
	await runCliJson(home, ["rm", id]);
	expect(listFilesOfHandoff(home, id)).toEqual([]);
});

test("rm refuses an open team handoff, and deletes only the local copy of a closed one", async () => {
	const { sender, recipient, remote } = createTeam();
	const id = await sendToReviewer(sender);
	for (const home of [sender, recipient])
		expect(await getCliError(home, ["rm", id])).toContain("it is open on the team remote");
	await runCliJson(recipient, ["done", id, "--yes"]);
	await runCliJson(sender, ["rm", id]);
	expect(listFilesOfHandoff(sender, id)).toEqual([]);
	expect(remote.listRefs()).toContain(id);
});

test("a take that is confirmed after the deletion fails and leaves no file", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	const context = createContext(home, await runCliJson(home, ["show", id]));
	const confirm = async () => Boolean(await deleteHandoff(context, id));
	await expect(takeHandoff(context, id, { alwaysConfirm: true, confirm, deliver() {} })).rejects.toThrow(
		`Handoff ${id} has been deleted.`,
	);
	expect(listFilesOfHandoff(home, id)).toEqual([]);
});

test("a deletion fails if the handoff is claimed after it was read", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	const context = createContext(home, await runCliJson(home, ["show", id]));
	const append = context.localStore.append.bind(context.localStore);
	context.localStore.append = async (...args) => (await runCliJson(home, ["take", id])) && append(...args);
	await expect(deleteHandoff(context, id)).rejects.toThrow("it was claimed by");
	expect(await runCliJson(home, ["show", id])).toMatchObject({ status: "claimed", document: createDocument() });
});

test("the next deletion completes one that was interrupted", async () => {
	const home = createTestHome();
	const [id, otherId] = [await saveDocument(home), await saveDocument(home)];
	// A directory in place of the record makes the deletion fail after the metadata is gone.
	const obstacle = join(home.dataDirectory, `shelf/records/${id}.json`);
	writeFixture(join(obstacle, "file"), "");
	expect(await getCliError(home, ["rm", id])).toContain("cannot be written to");
	expect(await runCli(home, ["list", "--all"])).toMatchObject({ stdout: expect.not.stringContaining(id), stderr: "" });
	rmSync(obstacle, { recursive: true });
	writeFixture(obstacle, "{}");
	await runCliJson(home, ["rm", otherId]);
	expect(listFilesOfHandoff(home, id)).toEqual([]);
});
