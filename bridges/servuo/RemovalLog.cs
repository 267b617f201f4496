using System.Collections.Generic;
using System.IO;
using System.Text;
using Server;

namespace Semel.Shard
{
    /// <summary>
    /// The spawns that have been removed. A crash takes the world back to its last save, and semel
    /// does not ask twice for a removal that succeeded. So each is on disk before it is answered.
    /// </summary>
    internal static class RemovalLog
    {
        // Not under Saves, which ServUO moves away at each save and an owner may restore.
        private static readonly string FilePath =
            Path.Combine(Core.BaseDirectory, "Data", "Semel", "RemovedSpawns.txt");

        public static void Add(string mark)
        {
            Directory.CreateDirectory(Path.GetDirectoryName(FilePath));
            using (var file = new FileStream(FilePath, FileMode.Append, FileAccess.Write))
            {
                // The line break comes first, in case a crash cut the line before this one.
                var line = Encoding.ASCII.GetBytes("\n" + mark);
                file.Write(line, 0, line.Length);
                file.Flush(true);
            }
        }

        public static HashSet<string> Read()
        {
            return new HashSet<string>(
                File.Exists(FilePath) ? File.ReadLines(FilePath) : new string[0]);
        }
    }
}
