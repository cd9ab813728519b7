// /sh-project-template: selects this project's template, or copies one into the project for editing.

import { constants, copyFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import type { Host } from "../extension/host.ts";
import { filterCompletions, selectChoice } from "../extension/ui/dialogs.ts";
import { updateProjectSetting } from "../settings/config-file.ts";
import { findProjectEntry } from "../settings/settings.ts";
import { compileTemplate } from "../templates/compiler.ts";
import {
	findTemplate,
	getProjectTemplateDirectory,
	listTemplates,
	readTemplate,
	type TemplateFile,
} from "../templates/loader.ts";
import { formatPreview } from "../utils/text.ts";

const COPY_CHOICE = "Copy one into this project for editing";
const DEFAULT_CHOICE = "None: use my default";

const formatTemplateLabel = ({ name, owner }: TemplateFile): string => `${formatPreview(name, 60)} (${owner})`;

/** Copies the template that the user selects into the project. Returns its new name, or undefined on cancel. */
async function copyTemplateToProject(
	ctx: ExtensionCommandContext,
	files: readonly TemplateFile[],
): Promise<string | undefined> {
	const label = await selectChoice(ctx.ui, "Copy which template?", files.map(formatTemplateLabel));
	const source = files.find((file) => formatTemplateLabel(file) === label);
	if (!source) return undefined;
	let name = "project";
	for (let suffix = 2; files.some((file) => file.name.toLowerCase().endsWith(name)); suffix++)
		name = `project-${suffix}`;
	const directory = getProjectTemplateDirectory(ctx.cwd);
	mkdirSync(directory, { recursive: true });
	copyFileSync(source.path, join(directory, `${name}.hbs`), constants.COPYFILE_EXCL);
	return name;
}

/** Runs `/sh-project-template [NAME]`. The template must compile before the setting is stored. */
export async function runCommand(args: string, ctx: ExtensionCommandContext, host: Host): Promise<void> {
	const settings = await host.settings.load();
	const currentLabel = findProjectEntry(settings, ctx.cwd)?.template ?? `your default, ${settings.template}`;
	const files = listTemplates(host.session.dataDirectory, ctx.cwd);
	let name: string | undefined;
	if (args) {
		// A project template takes precedence over another template with the same name.
		name = files.find((file) => file.name.toLowerCase() === `project:${args.toLowerCase()}`)?.name ?? args;
	} else if (!ctx.hasUI) {
		return host.session.notifyUser(
			`This project uses ${currentLabel}. Known: ${files.map(formatTemplateLabel).join(", ")}.`,
		);
	} else {
		const choice = await selectChoice(ctx.ui, `This project uses ${currentLabel}. Choose a template:`, [
			...files.map(formatTemplateLabel),
			COPY_CHOICE,
			DEFAULT_CHOICE,
		]);
		if (choice === DEFAULT_CHOICE) {
			updateProjectSetting(host.session.dataDirectory, settings, ctx.cwd, "template", undefined);
			return host.session.notifyUser(`This project uses your default, ${settings.template}.`);
		}
		name =
			choice === COPY_CHOICE
				? await copyTemplateToProject(ctx, files)
				: files.find((file) => formatTemplateLabel(file) === choice)?.name;
	}
	if (!name) return;
	const file = findTemplate(name, listTemplates(host.session.dataDirectory, ctx.cwd));
	compileTemplate(readTemplate(file), file.path);
	updateProjectSetting(host.session.dataDirectory, settings, ctx.cwd, "template", file.name);
	host.session.notifyUser(`This project now uses the template "${file.name}". Its file is ${file.path}`);
}

export async function getCompletions(prefix: string, host: Host): Promise<AutocompleteItem[]> {
	return filterCompletions(
		prefix,
		listTemplates(host.session.dataDirectory, host.session.ctx.cwd).map(({ name, owner }) => [name, owner]),
	);
}
