package flow

import (
	slashed "path"
	"slices"
	"strings"
)

// An optionSet describes a program that can be made to run a command, write a file or
// give away credentials by an option alone.
type optionSet struct {
	names     string
	dangerous string // options that do so; each takes a value
	valued    string // other options whose value is the next word
}

var riskyPrograms = []optionSet{
	{"git", "--output --upload-pack --receive-pack --exec --open-files-in-pager --config --pathspec-from-file -c",
		"-C -m -b -B -n -e -F -S -G -L -u -X -s --message --author --committer --since --until --after --before --grep --branch --depth --max-count " +
			"--skip --format --date --git-dir --work-tree --strategy --onto --source --contains --points-at --sort --reason --origin --end-of-options"},
	{"kubectl oc", "--server --kubeconfig --token --as --profile-output",
		"-n -o -l -c -f -p -k --namespace --context --output --selector --field-selector --container --filename --patch --type --image " +
			"--replicas --sort-by --since --since-time --tail --timeout --api-group --api-version --verbs --cluster --user"},
	{"helm", "--post-renderer --kubeconfig --kube-apiserver", "-n -f -o --namespace --values --set --version --repo --kube-context --output"},
	{"rg", "--pre --hostname-bin", "-e -f -g -t -T -A -B -C -m -r --regexp --glob --iglob --type --type-not --context --max-count --max-depth --replace --color"},
	{"fd fdfind", "--exec --exec-batch", "-e -t -E -d --extension --type --exclude --max-depth"},
	{"find", "-exec -execdir -fprint", "-name -iname -path -ipath -regex -type -maxdepth -mindepth -size -mtime -newer -user -perm"},
	{"tar bsdtar", "--to-command --checkpoint-action --use-compress-program -I", "cf xf tf czf xzf tzf -f -C -cf -xf -tf -czf -xzf -tzf -cvf -xvf -czvf -xzvf --file --directory --exclude"},
	{"zip", "--unzip-command -TT", "-x -i"},
	{"ssh scp sftp", "-o -F -S", "-p -P -i -l -L -R -D -J"},
	{"rsync", "--rsh --rsync-path -e", "--exclude --include"},
	{"curl", "--config -K", "-o -X -H -d -u -A -m -F -w --output --request --header --data --data-raw --data-binary --user --url --max-time"},
	{"wget", "--use-askpass --post-file --execute", "-O -P --header --output-document"},
	{"hg", "--config", "-r -m -R --rev --message"},
	{"sed", "--expression --file -e", ""},
	{"awk gawk", "--source --file -e", "-v -F"},
	{"sort", "--compress-program --output", "-k -t"},
	{"man", "--pager -P", ""},
	{"make", "--eval", "-C -j -f"},
	{"npm pnpm yarn", "--script-shell --node-options --registry --userconfig", "-w --workspace --prefix --filter --tag --cwd"},
	{"pip pip3", "--index-url --extra-index-url", "-r -t --target"},
	{"go", "-toolexec -exec -vettool", "-C -run -o -tags -bench -count -timeout"},
	{"docker podman", "--host --volume --mount", "-e -p -w -f -t -u --env --name --network --workdir --filter --format --tail --since --user --label --file --platform"},
	{"psql", "--command --output", "-c -d -h -p -U --dbname --host --port --username"},
	{"sqlite3", "-cmd -init", "-separator"},
	{"nmap", "--script -oN", "-p"},
	{"yt-dlp youtube-dl", "--exec --config-locations", "-f -o --format --output --sub-lang --sub-langs"},
	{"pandoc", "--filter --lua-filter --pdf-engine", "-f -t -o --from --to --output"},
}

// programName returns the name of a program, without its directory or .exe. A setting
// such as $GIT_PATH is taken at its word.
func programName(spelled string) string {
	name := strings.TrimSuffix(strings.ToLower(slashed.Base(strings.ReplaceAll(spelled, `\`, "/"))), ".exe")
	if setting, ok := strings.CutPrefix(name, "$"); ok {
		for suffix := range strings.FieldsSeq("path bin binary executable") {
			if program, found := strings.CutSuffix(setting, suffix); found {
				return strings.TrimSuffix(program, "_")
			}
		}
	}
	return name
}

func optionsOf(program string) *optionSet {
	index := slices.IndexFunc(riskyPrograms, func(p optionSet) bool { return lists(p.names, program) })
	if index < 0 {
		return nil
	}
	return &riskyPrograms[index]
}

// lists reports whether a word is among some that are separated by spaces.
func lists(words, word string) bool {
	for listed := range strings.FieldsSeq(words) {
		if listed == word {
			return true
		}
	}
	return false
}
