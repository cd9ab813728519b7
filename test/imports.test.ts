// Forbids import cycles between directories; Biome forbids those between files. docs/architecture.md lists the layers
// in the same order.
import { globSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "./support/home.ts";

/** The entries of each directory, from the highest layer to the lowest. */
const LAYERS_BY_DIRECTORY = {
	src: `commands extension cli mcp dashboard takeover history shelf chain handoff queue dossier notes record templates
		redaction transcript settings git utils`,
	"src/extension": `tool.ts host.ts preload.ts history.ts takeover.ts compaction handoff shelf notes hooks chain.ts session-metadata.ts
		attachments.ts confirm-quote.ts dossier-edit.ts debug-log.ts redaction.ts ui transcript.ts session.ts hook-pipeline.ts`,
};

test.each(Object.entries(LAYERS_BY_DIRECTORY))(
	"each layer of %s imports only from lower layers",
	(directory, layers) => {
		const root = join(ROOT, directory);
		const getLayerIndex = (file) => layers.split(/\s+/).indexOf(file.split("/")[0]);
		const imports = globSync("**/*.ts", { cwd: root }).flatMap((file) =>
			[...readFileSync(join(root, file), "utf8").matchAll(/(?:from |import\()"(\.[^"]+)"/g)]
				.map(([, path]) => [file, relative(root, join(root, dirname(file), path))])
				.filter(([, target]) => !target.startsWith("..")),
		);
		expect(imports.length).toBeGreaterThan(50);
		expect(
			imports.filter(([file, target]) => getLayerIndex(target) < getLayerIndex(file) || getLayerIndex(file) < 0),
		).toEqual([]);
	},
);
