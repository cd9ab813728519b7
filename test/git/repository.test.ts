import { relative } from "node:path";
import { expect, test } from "vitest";
import { readWorkspace } from "../../src/git/repository.ts";
import { commitAll, createTestHome, writeProjectFile } from "../shelf/support.ts";

test("readWorkspace reports an untracked directory of more than 5,000 files as one change", async () => {
	const home = createTestHome();
	commitAll(home, { "app/main.js": "one\n" });
	for (let index = 0; index <= 5000; index++) writeProjectFile(home, `app/build output/${index % 10}/${index}.o`, "");
	for (const file of ["app/main.js", "app/new.js", "app/lib/util.js"]) writeProjectFile(home, file, "two\n");
	const { repository } = await readWorkspace(home.project, { at: Date.now(), commit: home.git("rev-parse", "HEAD") });
	const paths = repository.changes.map(({ path }) => relative(home.project, path));
	expect(paths.sort()).toEqual(["app/build output", "app/lib/util.js", "app/main.js", "app/new.js"]);
	expect(repository.status.untracked.toArray()).toHaveLength(5003);
});
