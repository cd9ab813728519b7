// Finds and reads template files: the built-in ones, the user's and the project's.

import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProjectEntry, type Settings } from "../settings/settings.ts";
import { listDirectory, readTextFile } from "../utils/fs.ts";
import { isInsideDirectory, resolveRealPath } from "../utils/paths.ts";

export interface TemplateFile {
	/** The name that selects this template, with a `project:` prefix if it would otherwise conflict. */
	readonly name: string;
	/** Where the template comes from. The value is shown in the template picker. */
	readonly owner: "yours" | "built in" | "this project's";
	readonly path: string;
}

const MAX_TEMPLATE_BYTES = 64 * 1024;
const BUILT_IN_DIRECTORY = fileURLToPath(new URL("../../templates", import.meta.url));
const PROJECT_PREFIX = "project:";

export function getProjectTemplateDirectory(projectDirectory: string): string {
	return join(projectDirectory, ".pi", "handoff", "templates");
}

function listTemplateFiles(directory: string, owner: TemplateFile["owner"]): TemplateFile[] {
	return listDirectory(directory)
		.filter((file) => /.\.hbs$/i.test(file))
		.map((file) => ({ name: file.slice(0, -".hbs".length), owner, path: join(directory, file) }));
}

const isSameName = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

/**
 * Lists the available templates. A user's template overrides a built-in one of the same name. A project's template
 * overrides nothing, so that a cloned repository cannot replace `precise`; on a conflict it is named `project:NAME`.
 */
export function listTemplates(dataDirectory: string, projectDirectory?: string): TemplateFile[] {
	const userTemplates = listTemplateFiles(join(dataDirectory, "templates"), "yours");
	const globalTemplates = [
		...userTemplates,
		...listTemplateFiles(BUILT_IN_DIRECTORY, "built in").filter(
			(file) => !userTemplates.some(({ name }) => isSameName(name, file.name)),
		),
	];
	const projectTemplates = (
		projectDirectory === undefined
			? []
			: listTemplateFiles(getProjectTemplateDirectory(projectDirectory), "this project's")
	)
		// Skip symbolic links that lead outside the project, which could copy a private file into the dossier.
		.filter(({ path }) => isInsideDirectory(resolveRealPath(projectDirectory as string), resolveRealPath(path)))
		.map((file) =>
			globalTemplates.some(({ name }) => isSameName(name, file.name))
				? { ...file, name: PROJECT_PREFIX + file.name }
				: file,
		);
	return [...globalTemplates, ...projectTemplates];
}

/**
 * Returns the template called `name`, preferring an exact match to a case-insensitive one. Throws if there is none.
 * `name` is only compared with the names in `files` and never used as a path, which rules out path traversal.
 */
export function findTemplate(name: string, files: readonly TemplateFile[]): TemplateFile {
	const baseName = name.replace(/\.hbs$/i, "");
	const match =
		files.find((file) => file.name === baseName) ??
		files.find(
			(file) =>
				isSameName(file.name, baseName) ||
				(file.owner === "this project's" && isSameName(PROJECT_PREFIX + file.name, baseName)),
		);
	if (match) return match;
	const knownNames = files.map((file) => file.name).join(", ");
	throw new Error(
		`There is no template "${name}"${/[\\/]/.test(name) ? "; expected a name, not a path" : ""}. Known: ${knownNames}.`,
	);
}

/** Returns the template `requestedName`, or else the one configured for the project at `cwd`, or else the default. */
export function chooseTemplate(
	requestedName: string | undefined,
	settings: Settings,
	dataDirectory: string,
	cwd: string,
): TemplateFile {
	if (requestedName !== undefined) return findTemplate(requestedName, listTemplates(dataDirectory, cwd));
	const project = findProjectEntry(settings, cwd);
	if (project?.template) return findTemplate(project.template, listTemplates(dataDirectory, project.directory));
	return findTemplate(settings.template, listTemplates(dataDirectory));
}

/** Returns a template's source. Throws if it is not UTF-8 text or exceeds `MAX_TEMPLATE_BYTES`. */
export function readTemplate({ path }: TemplateFile): string {
	return readTextFile(path, MAX_TEMPLATE_BYTES);
}
