// Tests which checkouts count as one project when they share their first commit.

import { renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getCliError, runCliJson } from "../support/cli.ts";
import { commitAll, createDocument, createTeam, createTestHome, sendToReviewer } from "./support.ts";

const TEAM_APP = "git@example.com:team/app.git";
const TEAM_SHOP = "git@example.com:team/shop.git";
const TEMPLATE = "https://example.com/team/template";

/** Creates a template, and returns helpers for copies of it that share one local shelf. */
function createTemplate() {
	const home = createTestHome();
	commitAll(home, { "README.md": "A template\n" });
	const createCopy = (directory, remotes = {}) => {
		const path = join(home.root, directory);
		home.git("clone", home.project, path);
		home.git("-C", path, "remote", "remove", "origin");
		for (const [name, url] of Object.entries(remotes)) home.git("-C", path, "remote", "add", name, url);
		home.git("-C", path, "commit", "--allow-empty", "-m", `Start ${directory}`);
		return path;
	};
	const saveIn = async (cwd) => (await runCliJson(home, ["save", "-"], { cwd, input: createDocument() })).id;
	const listIds = async (cwd) => (await runCliJson(home, ["list"], { cwd })).map(({ id }) => id);
	return { home, createCopy, saveIn, listIds };
}

test.each([
	["their own origins", { origin: TEAM_APP }, { origin: TEAM_SHOP }],
	["the template as upstream", { origin: TEAM_APP, upstream: TEMPLATE }, { origin: TEAM_SHOP, upstream: TEMPLATE }],
	["one origin between them", { origin: TEAM_APP }, {}],
	["no remotes", {}, {}],
])("two repositories from one template with %s stay apart", async (_, firstRemotes, secondRemotes) => {
	const { createCopy, saveIn, listIds } = createTemplate();
	const [first, second] = [createCopy("first", firstRemotes), createCopy("second", secondRemotes)];
	const [firstId, secondId] = [await saveIn(first), await saveIn(second)];
	expect([await listIds(first), await listIds(second)]).toEqual([[firstId], [secondId]]);
});

test.each([
	["a clone", { origin: "https://example.com/team/app" }],
	["a clone whose remote has another name", { github: TEAM_APP }],
	["a fork", { origin: "git@example.com:ada/App.git" }],
	["a renamed fork that has the original as a remote", { origin: "git@example.com:ada/mine", upstream: TEAM_APP }],
])("%s is the same project, in both directions", async (_, remotes) => {
	const { createCopy, saveIn, listIds } = createTemplate();
	const [first, second] = [createCopy("first", { origin: TEAM_APP }), createCopy("second", remotes)];
	const expectedIds = [await saveIn(first), await saveIn(second)].sort();
	for (const cwd of [first, second]) expect((await listIds(cwd)).sort()).toEqual(expectedIds);
});

test.each([[{ origin: TEAM_APP }], [{}]])(
	"a worktree, a local clone and the moved directory are the same project, with the remotes %j",
	async (remotes) => {
		const { home, createCopy, saveIn, listIds } = createTemplate();
		const original = createCopy("original", remotes);
		const id = await saveIn(original);
		const [worktree, clone, moved] = ["worktree", "clone", "moved"].map((name) => join(home.root, name));
		home.git("-C", original, "worktree", "add", worktree);
		home.git("clone", original, clone);
		expect([await listIds(worktree), await listIds(clone)]).toEqual([[id], [id]]);
		renameSync(original, moved);
		expect(await listIds(moved)).toEqual([id]);
	},
);

test("a teammate's handoff from a sibling repository is refused until that repository is added as a remote", async () => {
	const { sender, recipient, remote } = createTeam();
	sender.git("remote", "add", "origin", TEAM_APP);
	sender.git("remote", "add", "backup", "git@example.com:ada/private-backup.git");
	recipient.git("remote", "add", "origin", TEAM_SHOP);
	const id = await sendToReviewer(sender);
	expect(remote.git(["show", `refs/handoffs/${id}:handoff.json`])).not.toMatch(/private-backup|handoff-\w+\/project/);
	expect(await runCliJson(recipient, ["list"])).toEqual([]);
	expect(await getCliError(recipient, ["take", id, "--yes"])).toMatch(
		/clone of example.com\/team\/app.*git remote add/,
	);
	recipient.git("remote", "add", "upstream", TEAM_APP);
	expect(await runCliJson(recipient, ["list"])).toMatchObject([{ id }]);
});

test("a teammate's handoff from a repository without an origin is matched by the first commit", async () => {
	const { sender, recipient } = createTeam();
	recipient.git("remote", "add", "origin", TEAM_SHOP);
	const id = await sendToReviewer(sender);
	expect(await runCliJson(recipient, ["list"])).toMatchObject([{ id }]);
});
