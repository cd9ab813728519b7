// One send-and-take journey over the repository layouts and git settings that teams use.
import { execFileSync, spawnSync } from "node:child_process";
import { appendFileSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { runCli, runCliJson } from "../support/cli.ts";
import { readCheckoutState } from "./checkout-state.ts";
import {
	commitAll,
	createTestHome,
	readProjectFile,
	sendToReviewer,
	setTeamRemote,
	writeProjectFile,
} from "./support.ts";

const HAS_LFS = spawnSync("git", ["lfs", "version"]).status === 0;

/** Returns `home` with its project in the directory `name`. */
function withProject(home, name) {
	const project = join(home.root, name);
	const git = (...args) =>
		execFileSync("git", args, { cwd: project, env: home.env, encoding: "utf8", stdio: "pipe" }).trim();
	return { ...home, project, git };
}

/** Creates an origin and a team remote, and a clone for each user. See SETUPS for the options. */
function createClones({ objectFormat = "sha1", gitConfig = "", cloneFlags = [], beforeClone, afterClone }) {
	const [senderHome, recipientHome] = [createTestHome(), createTestHome()];
	const [origin, teamRemote] = ["origin.git", "team.git"].map((name) => join(senderHome.root, name));
	for (const path of [origin, teamRemote]) senderHome.git("init", "--bare", `--object-format=${objectFormat}`, path);
	senderHome.git("init", `--object-format=${objectFormat}`, "../clone");
	const team = { sender: withProject(senderHome, "clone"), recipient: withProject(recipientHome, "clone") };
	const { sender } = team;
	sender.git("remote", "add", "origin", `file://${origin}`);
	commitAll(sender, { "src/a.js": "a\n", "src/b.js": "b\n", "src/old.js": "old\n", "docs/guide.md": "guide\n" });
	commitAll(sender, {}, "--author=Reviewer <reviewer@example.com>");
	beforeClone?.(team);
	sender.git("push", "origin", "--all");
	appendFileSync(join(recipientHome.root, ".gitconfig"), "[user]\nname = Reviewer\nemail = reviewer@example.com\n");
	for (const { root } of [senderHome, recipientHome]) appendFileSync(join(root, ".gitconfig"), gitConfig);
	recipientHome.git("clone", ...cloneFlags, `file://${origin}`, "../clone");
	afterClone?.(team);
	for (const home of [team.sender, team.recipient]) setTeamRemote(home, teamRemote);
	return team;
}

function installLfs({ sender, recipient }) {
	sender.git("lfs", "install");
	withProject(recipient, "project").git("lfs", "install", "--skip-repo");
	sender.git("lfs", "track", "*.bin");
	commitAll(sender, { "model.bin": "version one\n" });
}

/** Pushes two commits on `branch`, and returns the sender to the commit before them. */
function advanceOrigin({ sender }, branch = "main") {
	for (const content of ["newer\n", "newest\n"]) commitAll(sender, { "later.js": content });
	sender.git("branch", "--move", branch);
	sender.git("switch", "-c", "work", "HEAD~2");
}

const USER_SETTINGS = `[fetch]
prune = true
pruneTags = true
[diff]
noprefix = true
mnemonicPrefix = true
renames = copies
external = false
[color]
ui = always
[apply]
whitespace = error
[status]
showUntrackedFiles = no
[core]
splitIndex = true
untrackedCache = true
[submodule]
recurse = true
[log]
showSignature = true
[transfer]
fsckObjects = true
`;

/** `beforeClone` and `afterClone` run around the recipient's clone, and `verify` after the take. */
const SETUPS = {
	"Git LFS": { isSkipped: !HAS_LFS, beforeClone: installLfs },
	"a shallow clone that is newer than the commits' base": { cloneFlags: ["--depth=1"], beforeClone: advanceOrigin },
	"a single-branch clone that lacks the commits' base": {
		cloneFlags: ["--single-branch"],
		afterClone({ sender }) {
			commitAll(sender, { "release.js": "pushed\n" });
			sender.git("push", "origin", "HEAD:release");
		},
	},
	"sparse checkouts": {
		afterClone(team) {
			for (const { git } of Object.values(team)) git("sparse-checkout", "set", "--cone", "--sparse-index", "src");
			writeProjectFile(team.sender, "docs/guide.md", "committed\n");
			team.sender.git("add", "--sparse", "docs");
			team.sender.git("commit", "-m", "Guide");
			team.sender.git("sparse-checkout", "reapply");
		},
		verify: ({ recipient }) => expect(existsSync(join(recipient.project, "docs"))).toBe(false),
	},
	"linked worktrees": {
		afterClone(team) {
			for (const [role, home] of Object.entries(team)) {
				home.git("worktree", "add", "../linked");
				team[role] = withProject(home, "linked");
			}
		},
	},
	"a submodule": {
		gitConfig: '[protocol "file"]\nallow = always\n',
		cloneFlags: ["--recurse-submodules"],
		beforeClone({ sender }) {
			const library = withProject(sender, "project");
			commitAll(library, { "index.js": "library\n" });
			sender.git("-c", "protocol.file.allow=always", "submodule", "add", library.project, "library");
			commitAll(sender, {});
		},
	},
	"SHA-256": { objectFormat: "sha256" },
	"commits that were pushed only to a fork": {
		beforeSend({ sender }) {
			sender.git("init", "--bare", "../fork.git");
			sender.git("remote", "add", "fork", "../fork.git");
			sender.git("push", "fork", "HEAD");
		},
	},
	"common user settings and an unpushed tag": {
		gitConfig: USER_SETTINGS,
		afterClone({ sender, recipient }) {
			recipient.git("tag", "unpushed");
			commitAll(sender, { "pushed.js": "not fetched yet\n" });
			sender.git("push", "origin", "main");
		},
	},
	"core.autocrlf": { gitConfig: "[core]\nautocrlf = true\n", newline: "\r\n", afterClone: checkOutAgain },
};

function checkOutAgain({ sender }) {
	sender.git("rm", "-r", ".");
	sender.git("reset", "--hard");
}

test.for(Object.keys(SETUPS))("the recipient gets exactly the sender's code with %s", async (name, { skip }) => {
	const { isSkipped, newline = "\n", beforeSend, verify, ...options } = SETUPS[name];
	skip(Boolean(isSkipped));
	const team = createClones(options);
	const { sender, recipient } = team;
	commitAll(sender, { "src/a.js": `committed${newline}` });
	rmSync(join(sender.project, "src/old.js"));
	writeProjectFile(sender, "src/b.js", `trailing space ${newline}`);
	writeProjectFile(sender, "tools/new.js", `new${newline}`);
	beforeSend?.(team);
	const id = await sendToReviewer(sender);
	const refsBefore = readCheckoutState(recipient).refs.split("\n");

	const { stderr } = await runCli(recipient, ["take", id, "--yes"]);
	const { files, refs, leftovers } = readCheckoutState(recipient);
	expect(files, stderr).toEqual(readCheckoutState(sender).files);
	const getGitState = ({ git }) => [git("rev-parse", "HEAD"), git("status", "--porcelain", "--untracked-files=all")];
	expect(getGitState(recipient)).toEqual(getGitState(sender));
	expect(refs.split("\n").filter((line) => !line.endsWith(`/handoff-${id}`))).toEqual(refsBefore);
	expect(leftovers).toEqual([]);
	verify?.(team);
});

describe.skipIf(!HAS_LFS)("a file in Git LFS", () => {
	test("whose content cannot be downloaded leaves the checkout unchanged, and arrives once it can", async () => {
		const { sender, recipient } = createClones({ beforeClone: installLfs });
		commitAll(sender, { "model.bin": "version two\n" });
		sender.git("push", "--no-verify", "origin", "main");
		rmSync(join(sender.project, "src/old.js"));
		commitAll(sender, { "src/a.js": "committed\n" });
		const id = await sendToReviewer(sender);
		const stateBefore = readCheckoutState(recipient);
		const { stderr } = await runCli(recipient, ["take", id, "--yes"]);
		expect(readCheckoutState(recipient)).toEqual(stateBefore);
		expect(stderr).toMatch(/could not be applied.*model\.bin.*is still waiting/s);

		sender.git("lfs", "push", "--all", "origin");
		expect(await runCliJson(recipient, ["take", id, "--yes"])).toMatchObject({ applied: true });
		expect(readProjectFile(recipient, "model.bin")).toBe("version two\n");
		expect(readCheckoutState(recipient).files).toEqual(readCheckoutState(sender).files);
	});
});
