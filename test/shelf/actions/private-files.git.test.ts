// Tests that the values in a project's private files do not reach the team remote.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getCliError, runCliJson } from "../../support/cli.ts";
import { writeFixture } from "../../support/home.ts";
import {
	commitAll,
	createDocument,
	createTeam,
	createTeamWithOrigin,
	readRemoteObjects,
	saveDocument,
	sendToReviewer,
	writeProjectFile,
} from "../support.ts";

const PASSWORD = "Xk7mQ2vLp9zR";
const writeCodeWithPassword = (home, password = PASSWORD) =>
	writeProjectFile(home, "db.js", `connect("${password}");\n`);

test.each([
	["api/.env", `DB_PASS=${PASSWORD}\n`],
	["secrets/deep/prod.env", `\uFEFFexport DB_PASS="${PASSWORD}"\r\n`],
	["api/.env", `WAREHOUSE=${PASSWORD}\n`],
	["api/.env", "DB_PASSWORD=tangerine\n", "tangerine"],
	[".pgpass", `db:5432:app:ada:${PASSWORD}\n`],
])("a file that uses a value from the ignored %s with %j is withheld", async (path, text, password = PASSWORD) => {
	const { sender, remote } = createTeam();
	writeProjectFile(sender, ".gitignore", ".env\n.pgpass\nsecrets/\n");
	writeProjectFile(sender, path, text);
	writeCodeWithPassword(sender, password);
	const id = await saveDocument(sender, createDocument(`Connect with ${password} today.`));
	expect((await runCliJson(sender, ["send", id, "@reviewer", "--yes"])).title).toBe("Connect with [masked] today.");
	expect(readRemoteObjects(remote)).toContain("secrets/");
	expect(readRemoteObjects(remote)).not.toContain(password);
});

test("a linked .env is read, and its ordinary settings withhold nothing", async () => {
	const { sender, remote } = createTeam();
	const settings =
		"PORT=3000\nNODE_ENV=development\nHOST=localhost\nREGION=eu-west-1\nDB_NAME=shop_dev\nDB_PASSWORD=shop_dev";
	symlinkSync(
		writeFixture(join(sender.root, "shared"), `${settings}\nKEY=${PASSWORD}\n`),
		join(sender.project, ".env"),
	);
	writeCodeWithPassword(sender);
	const serverCode = 'listen("localhost", 3000, "development", "eu-west-1", "shop_dev");';
	writeProjectFile(sender, "server.js", `${serverCode}\n`);
	await sendToReviewer(sender, "--note", "Run it in development on localhost, port 3000.");
	expect(readRemoteObjects(remote)).toContain(serverCode);
	expect(readRemoteObjects(remote)).toContain("Run it in development on localhost, port 3000.");
	expect(readRemoteObjects(remote)).not.toContain(PASSWORD);
});

test("a reply, a note and the code of a forwarded handoff are checked against the holder's private files", async () => {
	const { sender, recipient, remote } = createTeam();
	const id = await sendToReviewer(sender);
	await runCliJson(recipient, ["take", id, "--yes"]);
	writeProjectFile(recipient, ".env", `DB_PASS=${PASSWORD}\n`);
	writeCodeWithPassword(recipient);
	await runCliJson(recipient, ["reply", id, `try ${PASSWORD}`, "--yes"]);
	await runCliJson(recipient, ["send", id, "third@example.com", "--yes", "--note", `or ${PASSWORD}`]);
	expect(readRemoteObjects(remote)).toContain("try [masked]");
	expect(readRemoteObjects(remote)).toContain("or [masked]");
	expect(readRemoteObjects(remote)).not.toContain(PASSWORD);
});

test("a reply that was written before a value became private is masked when its handoff is sent", async () => {
	const { sender, remote } = createTeam();
	const id = await saveDocument(sender);
	await runCliJson(sender, ["reply", id, `try ${PASSWORD}`]);
	writeProjectFile(sender, ".env", `DB_PASS=${PASSWORD}\n`);
	await runCliJson(sender, ["send", id, "@reviewer", "--yes"]);
	expect(readRemoteObjects(remote)).toContain("try [masked]");
});

test.each([
	["UTF-16", Buffer.from(`\uFEFFDB_PASS=${PASSWORD}\n`, "utf16le"), "it is not UTF-8 text"],
	["larger than 5 MiB", `${"# padding\n".repeat(600_000)}DB_PASS=${PASSWORD}\n`, "the limit is 1048576"],
])("a .env that is %s stops the send, and the error names it", async (_, content, reason) => {
	const { sender, remote } = createTeam();
	const path = writeProjectFile(sender, ".env", content);
	writeCodeWithPassword(sender);
	const error = await getCliError(sender, ["send", await saveDocument(sender), "@reviewer", "--yes"]);
	expect(error).toContain(path);
	expect(error).toContain(reason);
	expect(remote.listRefs()).toBe("");
});

test("commits that once contained .env are withheld after it is renamed, and so is a file with its value", async () => {
	const { sender, remote } = createTeamWithOrigin();
	writeProjectFile(sender, ".env", `TENANT=mulberry\nWAREHOUSE=${PASSWORD}\n`);
	sender.git("add", "-f", ".env");
	commitAll(sender, {});
	sender.git("mv", ".env", ".env.example");
	commitAll(sender, {});
	commitAll(sender, { ".env.example": "TENANT=\nWAREHOUSE=\n" });
	writeCodeWithPassword(sender);
	const id = await sendToReviewer(sender);
	expect(remote.git(["ls-tree", "--name-only", `refs/handoffs/${id}`])).toBe("dossier.md\nhandoff.json");
});

test("saved code with a private file's value is withheld even if that file is gone before the send", async () => {
	const { sender, remote } = createTeam();
	writeProjectFile(sender, ".gitignore", ".env\n");
	writeProjectFile(sender, ".env", `DB_PASS=${PASSWORD}\n`);
	writeCodeWithPassword(sender);
	const id = await saveDocument(sender);
	sender.git("clean", "-fdx");
	const { withheld } = await runCliJson(sender, ["send", id, "@reviewer", "--yes"]);
	expect(readRemoteObjects(remote)).not.toContain(PASSWORD);
	expect(withheld).toEqual(["db.js"]);
});
