// Fills a team remote with many handoffs through `git fast-import`.

/** Formats `text` as a fast-import `data` command. */
export const formatFastImportData = (text) => `data ${Buffer.byteLength(text)}\n${text}\n`;

/** Imports the fast-import `stream` into the bare repository `remote`, and packs its refs. */
export function runFastImport(remote, stream) {
	remote.git(["fast-import", "--quiet"], stream);
	remote.git(["pack-refs", "--all"]);
}
