// Reads everything in a checkout that a failed take must leave unchanged.
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";

/** Returns the latin1 content of each file under `root`, by relative path. An empty directory maps to null. */
function readFiles(root, directory = "") {
	const entries = readdirSync(join(root, directory), { withFileTypes: true }).filter(({ name }) => name !== ".git");
	if (entries.length === 0) return { [directory]: null };
	const readEntry = (entry) => {
		const path = join(directory, entry.name);
		if (entry.isDirectory()) return readFiles(root, path);
		return { [path]: (entry.isSymbolicLink() ? readlinkSync : readFileSync)(join(root, path), "latin1") };
	};
	return Object.assign({}, ...entries.map(readEntry));
}

/** Remote-tracking branches are omitted, because a take may fetch. `leftovers` has locks and staging directories. */
export function readCheckoutState({ project, git }) {
	return {
		files: readFiles(project),
		index: git("ls-files", "--stage", "-v"),
		head: git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD"),
		refs: git("for-each-ref", "refs/heads", "refs/tags"),
		leftovers: readdirSync(git("rev-parse", "--absolute-git-dir")).filter((name) => /\.lock$|^pi-handoff/.test(name)),
	};
}
