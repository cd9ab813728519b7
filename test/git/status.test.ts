import * as fc from "fast-check";
import { expect, test } from "vitest";
import { PathList } from "../../src/git/path-list.ts";
import { listStatusPaths, readGitStatus } from "../../src/git/status.ts";
import { toWorkingTreeState } from "../../src/shelf/changes/working-tree.ts";
import { commitAll, createTestHome, writeProjectFile } from "../shelf/support.ts";

const UNUSUAL_NAMES = ["# branch.head other", "1 a b", "? ? file", "line\n? break", "u é"];

test("readGitStatus separates tracked and untracked paths, whatever their names", async () => {
	const home = createTestHome();
	commitAll(home, Object.fromEntries(UNUSUAL_NAMES.map((name) => [name, "one\n"])));
	expect(listStatusPaths(await readGitStatus(home.project))).toEqual([]);
	const newNames = UNUSUAL_NAMES.map((name) => `${name}.new`);
	for (const name of [...UNUSUAL_NAMES, ...newNames]) writeProjectFile(home, name, "two\n");
	const status = await readGitStatus(home.project);
	expect({ ...status, untracked: status.untracked.toArray() }).toEqual({
		commit: home.git("rev-parse", "HEAD"),
		branch: "main",
		tracked: UNUSUAL_NAMES.map((path) => ({ path, isUnmerged: false, isSubmodule: false })),
		untracked: newNames,
	});
});

test("toWorkingTreeState lists a file once after git rm --cached", async () => {
	const home = createTestHome();
	commitAll(home, { "upload.js": "one\n" });
	home.git("rm", "--cached", "upload.js");
	const state = toWorkingTreeState(await readGitStatus(home.project));
	expect(state).toMatchObject({ fileCount: 1, files: ["upload.js"], untracked: ["upload.js"] });
});

test.each([1000, 1003])(
	"toWorkingTreeState counts %i files, lists 1,000 and finds every repository",
	async (fileCount) => {
		const home = createTestHome();
		for (let index = 0; index < fileCount; index++) writeProjectFile(home, `build/${index}.js`, "");
		for (const name of ["a", "z"]) home.git("init", name);
		const state = toWorkingTreeState(await readGitStatus(home.project));
		expect(state).toMatchObject({ fileCount, files: { length: 1000 }, nestedRepositories: ["a/", "z/"] });
	},
);

test("a PathList gives the same results as an array of its paths", async () => {
	const pathArbitrary = fc.array(fc.constantFrom("a", "/", "? ", "\n", ".ENV", "é"), { minLength: 1 });
	await fc.assert(
		fc.property(fc.array(pathArbitrary.map((parts) => parts.join(""))), fc.nat(5), (paths, maxCount) => {
			const list = new PathList(paths.map((path) => `\0? ${path}`).join(""), "\0? ");
			expect(list.countPaths()).toBe(paths.length);
			expect(list.toArray(maxCount)).toEqual(paths.slice(0, maxCount));
			expect(list.findPaths(/\.env\b/i)).toEqual(paths.filter((path) => /\.env\b/i.test(path)));
			expect(list.findDirectories()).toEqual(paths.filter((path) => path.endsWith("/")));
		}),
		{ seed: 1, numRuns: 300 },
	);
});
