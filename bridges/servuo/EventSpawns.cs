using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using Semel.Link;
using Server;

namespace Semel.Shard
{
    /// <summary>
    /// Spawns by their id. The list is saved with the world, so after a crash it goes back to the
    /// same moment as the creatures do.
    /// </summary>
    internal sealed class EventSpawns
    {
        private const int MostSpawns = 1000;
        private const int SaveFormat = 1;
        // Far longer than a repeat can take to come, which must not raise the slain again.
        private static readonly TimeSpan KeptWhenSlain = TimeSpan.FromDays(1);
        private static readonly string SavePath =
            Path.Combine(Core.BaseDirectory, "Saves", "Semel", "Spawns.bin");

        private readonly Dictionary<string, EventSpawn> spawns =
            new Dictionary<string, EventSpawn>();

        public EventSpawns()
        {
            EventSink.WorldSave += saving => Persistence.Serialize(SavePath, Write);
            EventSink.WorldLoad += () => Persistence.Deserialize(SavePath, Read);
            EventSink.ServerStarted += RemoveThoseThatCameBack;
        }

        public bool Knows(string id) => spawns.ContainsKey(id);

        public int CountAlive(string id) => spawns[id].Alive.Count;

        public void Create(JsonObject args)
        {
            var id = args.Id();
            if (Knows(id)) // a repeat, whose key died with an earlier boot
                return;
            var order = new SpawnOrder(args);
            if (spawns.Count >= MostSpawns)
                throw new Refusal($"the limit of {MostSpawns} spawns is up already");
            // Listed first, so that if the game's code throws, teardown still finds what there is.
            var spawn = spawns[id] = new EventSpawn();
            for (var made = 0; made < order.Count; made++)
            {
                var creature = order.Construct();
                spawn.Add(creature);
                order.Place(creature);
            }
        }

        public void Remove(JsonObject args)
        {
            var id = args.Id();
            if (!Knows(id))
                return;
            RemovalLog.Add(spawns[id].Mark);
            Delete(id);
        }

        private void Delete(string id)
        {
            spawns[id].Delete();
            spawns.Remove(id);
        }

        private void RemoveThoseThatCameBack()
        {
            try
            {
                var removed = RemovalLog.Read();
                var cameBack = spawns.Keys.Where(id => removed.Contains(spawns[id].Mark)).ToList();
                foreach (var id in cameBack)
                {
                    Delete(id);
                    ShardLog.Audit("spawn.remove", "restart", new JsonObject { ["id"] = id });
                }
            }
            catch (Exception error) // stray creatures are no reason to stop the shard
            {
                ShardLog.Say($"could not remove spawns that the world save brought back: {error}");
            }
        }

        private void Write(GenericWriter writer)
        {
            // Only a save makes a death final, so only a save may forget a spawn that is all slain.
            foreach (var id in spawns.Keys.Where(IsLongOver).ToList())
                spawns.Remove(id);
            writer.Write(SaveFormat);
            writer.Write(spawns.Count);
            foreach (var entry in spawns)
            {
                writer.Write(entry.Key);
                entry.Value.Write(writer);
            }
        }

        private bool IsLongOver(string id)
        {
            return CountAlive(id) == 0 && DateTime.UtcNow - spawns[id].CreatedAt > KeptWhenSlain;
        }

        private void Read(GenericReader reader)
        {
            if (reader.ReadInt() != SaveFormat)
                throw new InvalidDataException($"{SavePath} was written by a newer plugin");
            for (var left = reader.ReadInt(); left > 0; left--)
                spawns[reader.ReadString()] = EventSpawn.Read(reader);
        }
    }
}
